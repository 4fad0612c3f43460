version: "3.1"
intents: [greet, turnwatch_handoff]
entities: [turnwatch_handoff, turnwatch_agent, turnwatch_team, turnwatch_category]
actions: [action_transfer]
responses:
  utter_greet:
    - text: Hello. How can I help?
  utter_default:
    - text: Sorry, I did not understand that.
