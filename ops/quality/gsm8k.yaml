# Five candidates solve each problem, and the final number that most of them reach is kept.
providers:
  local: {base_url: "${MODEL_URL}", api_key: none, timeout_seconds: 1800}
models:
  # The model is free. These prices only make the costs comparable.
  "smollm2-1.7b-instruct": {input_usd_per_million: 0.1, output_usd_per_million: 0.4, context_tokens: 8192}
fleet: {concurrency: 1, lease_seconds: 120, grace_seconds: 300}

supervisor:
  model: smollm2-1.7b-instruct
  retry_policy: {max_retries_per_subtask: 1, backoff_seconds: [0]}
  validation: {method: rules}

agents:
  - name: solver
    model: smollm2-1.7b-instruct
    prompt: "Solve the problem step by step, in short sentences. End with: The answer is <number>."
    temperature: 0.5
    candidates: 5
    max_tokens_per_call: 300
    timeout_seconds: 1800
    validators:
      - pattern: '(\d[\d,]*(?:\.\d*[1-9])?)(?:\.?0*)\D*$'
