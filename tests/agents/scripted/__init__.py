"""One driver for Gemini CLI, Copilot CLI and OpenCode, and what differs between them."""
