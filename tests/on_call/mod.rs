//! What an operator asks, through the CLI, the API and the dashboard.
