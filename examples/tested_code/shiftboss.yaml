# Three candidates write the function side by side, and tests in the sandbox decide.
supervisor:
  model: gpt-6-luna
  max_subtasks: 1  # nothing is merged, so the answer is the very code that passed
  validation: {method: rules}  # no judge is paid

agents:
  - name: coder
    description: Writes Python functions.
    model: gpt-6-luna
    prompt: Reply with one block of Python, which uses the standard library only.
    candidates: 3
    validators:
      # The model does not see the tests, only what they print when they fail.
      - python_tests: |
          for text, seconds in {"45s": 45, "2m": 120, "1h30m": 5400, "1h0m5s": 3605}.items():
              got = parse_duration(text)
              assert got == seconds, f"{text!r} gave {got!r}, not {seconds}"

          for text in ["", "90", "h", "5x", "30m1h", "1h1h", "-5s"]:
              try:
                  got = parse_duration(text)
              except ValueError:
                  continue
              raise AssertionError(f"{text!r} gave {got!r}, not a ValueError")

budget:
  max_cost_usd: 0.05
