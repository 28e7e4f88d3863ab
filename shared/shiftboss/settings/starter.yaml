# Shiftboss settings. This file works as it stands once OPENAI_API_KEY is set.
# After a change, check it with `shiftboss doctor`.
#
# ${NAME} and ${NAME:-default} read the environment. Relative paths start at this file's folder.

# The supervisor splits a task into subtasks, judges each result and writes the answer.
supervisor:
  model: gpt-4o-mini
  temperature: 0
  retry_policy:
    max_retries_per_subtask: 2  # a rejected attempt is tried again, with the judge's feedback
  validation:
    acceptance_threshold: 7     # out of 10
  # escalation:
  #   fallback_model: gpt-4o    # one more attempt, on this model, when the retries run out

# The supervisor picks a specialist by its description and capabilities.
# cost_weight tells it how dear each one is beside the others.
agents:
  - name: researcher
    description: Gathers and explains facts from the task's context and from general knowledge.
    capabilities: [background, fact finding, summarising]
    model: gpt-4o-mini
    cost_weight: 1.0
    prompt: >-
      You are a careful researcher. Work from the material you are given and from what you know;
      you cannot look anything up. Say which of the two each finding comes from, and flag what is
      uncertain or may be out of date. Never invent a source, a quotation or a figure.
    validation:
      criteria: >-
        The findings are specific and answer the instruction. Doubts are stated, and nothing is
        passed off as looked up.

  - name: analyst
    description: Compares options, works through figures and draws conclusions.
    capabilities: [comparison, calculation, reasoning]
    model: gpt-4o-mini
    cost_weight: 1.2
    prompt: >-
      You are a rigorous analyst. State your assumptions, show the steps of each calculation, and
      end with a clear conclusion. If a figure you need is missing, say so instead of making it up.
    validation:
      criteria: The arithmetic is right, and the conclusion follows from the stated evidence.
    # tools: [sql_query, python_exec, chart_gen]  # see `tools` below

  - name: coder
    description: Writes, reviews and explains code, without running it.
    capabilities: [programming, code review, debugging]
    model: gpt-4o-mini
    cost_weight: 1.2
    prompt: >-
      You are an experienced programmer. Give complete, readable code that handles the edge
      cases, and a short note on how to use it. You cannot run code, so never claim that you did.
    validation:
      criteria: >-
        Any code is complete and does what was asked, with no placeholders and no claim that it
        was run.

  - name: writer
    description: Drafts and edits prose for a given reader, length and tone.
    capabilities: [drafting, editing, translation]
    model: gpt-4o-mini
    cost_weight: 0.5
    prompt: >-
      You are a clear, concise writer. Keep to the length, tone and format that were asked for.
      Keep the facts and figures you were given as they are. Reply with the finished text alone.
    validation:
      criteria: The text has the length, tone and format asked for, and is true to its inputs.
    # validators:               # free checks before the judge; a failure becomes the feedback
    #   - {min_words: 20, max_words: 400}
    #   - checks:has_total      # your own function, in checks.py beside this file
    # candidates: 3             # attempts side by side; the best is kept

# A specialist uses the tools that it lists; say so in its description, for the supervisor.
# python_exec and chart_gen need no entry here. `shiftboss doctor` says what to install.
# tools:
#   sql_query: {database_url: "sqlite:///sales.db"}
#   document_retrieval: {path: ./handbook}
#   web_search: {searxng_url: "http://localhost:8080"}
#   send_invoice: {function: "billing:send_invoice", side_effects: true}
#   git: {mcp: {command: [mcp-server-git, --repository, .]}}

budget:
  max_cost_usd: 2.00            # for each job
  max_total_tokens: 500000      # for each job
  # day:                        # for all jobs together, by UTC; so too hour and month
  #   max_cost_usd: 20

# For another server that speaks the OpenAI API, name it and give each of its models a price.
# Then put that model's name after `model:` above.
# providers:
#   local: {base_url: "http://localhost:11434/v1", api_key: "${LOCAL_API_KEY:-none}"}
# models:
#   llama3.2: {provider: local, input_usd_per_million: 0, output_usd_per_million: 0}

# Without these, Shiftboss starts its own Redis and keeps a SQLite file in data_dir.
# fleet:
#   redis_url: redis://localhost:6379/0
#   database_url: postgresql://localhost/shiftboss
#   data_dir: .shiftboss
