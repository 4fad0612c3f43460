"""Messages to people in Slack, Teams, PagerDuty and e-mail."""
