"""Who may use the API: tokens, and people who sign in through OpenID Connect."""
