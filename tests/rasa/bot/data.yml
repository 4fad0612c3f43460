version: "3.1"
nlu:
  - intent: greet
    examples: |
      - hello
      - good morning
rules:
  - rule: greet
    steps:
      - intent: greet
      - action: utter_greet
  - rule: fall back
    steps:
      - intent: nlu_fallback
      - action: utter_default
  - rule: transfer when Turnwatch asks
    steps:
      - intent: turnwatch_handoff
      - action: action_transfer
