// Package agent holds what ws knows about coding agents, such as Claude Code and Codex, as data.
//
// A [Preset] describes one agent: its command, the hosts and keys that it needs, and its files in home. The files are
// of four kinds, and the agent sees no other file of its own:
//   - Conversations about this project are real files, so that a rewind leaves them alone and the agent can resume them
//     outside ws.
//   - A login is shown with placeholders for its tokens, and is copied back as it changes. See package login.
//   - Private files (logs, caches and indexes) are kept with the workspace, and are never reviewed or applied.
//   - Settings change like any other file, so a hook that the agent plants shows in the review.
//
// A turn is the agent's work on one prompt. A preset also makes the agent call [TurnProgram] as each turn begins and
// ends.
//
// The same hooks report which conversation the turn belongs to, so that a workspace can continue its own (see
// [FindLatest]). An [Addon] is an MCP server or a hook of the user's, which may lack something in the sandbox.
//
// To add an agent, write its preset in builtin.go. If the preset depends on the user's own settings or on the project,
// give it a function in fit.go.
package agent
