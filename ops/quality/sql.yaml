# Five candidates write each query. Those that do not run are rejected, and of the others the one
# whose rows most agree with is kept. run.py copies the databases here, and describes their tables.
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

tools:
  restaurants: {builtin: sql_query, database_url: "sqlite:///restaurants.sqlite"}
  academic: {builtin: sql_query, database_url: "sqlite:///academic.sqlite"}

agents:
  - &writer
    name: restaurants
    model: smollm2-1.7b-instruct
    prompt: |
      Write one SQLite query that answers the task. Reply with the query alone, in a sql code block. Select only what the task asks for. The tables and their columns:
      ${TABLES_OF_RESTAURANTS}
    temperature: 0.5
    candidates: 5
    max_tokens_per_call: 150
    timeout_seconds: 1800
    validators: [{sql: restaurants}]
  - <<: *writer
    name: academic
    prompt: |
      Write one SQLite query that answers the task. Reply with the query alone, in a sql code block. Select only what the task asks for. The tables and their columns:
      ${TABLES_OF_ACADEMIC}
    validators: [{sql: academic}]
