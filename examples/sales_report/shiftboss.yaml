# An analyst queries the database and draws a chart; a writer turns the findings into a report.
supervisor:
  model: gpt-6-luna
  prompt: >-
    Give all work on figures and charts to the analyst, as one subtask. Keep the name of each
    chart's file in the answer.

agents:
  - name: analyst
    description: Queries the sales database, calculates, and draws charts.
    model: gpt-6-luna
    prompt: >-
      Take every figure from a tool. Add up in SQL, and work out shares and growth in Python.
      Draw one chart of the main finding. Give the figures, and the name of the chart's file.
    tools: [sql_query, python_exec, chart_gen]
    validators:
      - pattern: '[\w-]+\.png'  # it must name its chart
    validation:
      criteria: Every figure, and the chart's name, comes from a tool's result.

  - name: writer
    description: Turns the analyst's findings into a short report. Has no tools.
    model: gpt-6-luna
    prompt: Lead with the main finding. Keep the figures and the chart's name as they are.
    validators:
      - max_words: 250

tools:
  sql_query: {database_url: "sqlite:///sales.db"}  # make_data.py writes it

budget:
  max_cost_usd: 0.10
