# One specialist answers from a folder of documents, and must say from which.
supervisor:
  model: gpt-6-luna
  max_subtasks: 1  # nothing is merged, so the answer is the very text that passed the checks

agents:
  - name: librarian
    description: Answers questions from the bicycle hire's handbook.
    model: gpt-6-luna
    prompt: >-
      Search the documents for each part of the question, and answer from the passages alone.
      After each fact, name its file, as in [source: prices.md]. If several searches find
      nothing, reply only: The documents do not say.
    tools: [document_retrieval]
    validators:
      - checks:names_a_source  # in checks.py
    validation:
      criteria: Each fact stands in a passage that was found, in the file that is named for it.

tools:
  document_retrieval: {path: documents}

budget:
  max_cost_usd: 0.05
