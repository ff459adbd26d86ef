// Package agent holds what ws knows about coding agents, as data.
//
// A Preset sorts an agent's files in home into four kinds:
//
//	conversations   real, if about this project, so that a rewind leaves them and the agent can resume outside
//	login           real, with placeholders for its tokens: copied back as it changes; see package login
//	private         logs, caches and indexes: kept with the workspace, never reviewed and never applied
//	settings        changes like any other, so a hook that the agent plants shows in the review
//
// The agent sees no other file of its own.
// A Preset also says how the agent is made to call TurnProgram as each turn begins and ends.
//
//	preset.go    the type, and how the user's changes a built-in one
//	builtin.go   the built-in ones
//	turn.go      what TurnProgram reads
//	fit.go       how each of those takes in the user's own settings, and finds a project's conversations
//	logs.go      the conversations of Codex
//	state.go     Claude Code's file of state
package agent
