// Package agent holds what ws knows about coding agents, as data.
//
// A Preset sorts an agent's files in home into four kinds:
//
//	conversations   real: passed through, so that a rewind leaves them and the agent can resume outside
//	login           real: copied back as it changes, unless it would then run a program
//	private         logs, caches and indexes: kept with the workspace, never reviewed and never applied
//	all others      changes like any other, so a hook that the agent plants shows in the review
//
// It also says how the agent is made to call TurnProgram as each turn begins and ends.
//
//	preset.go    the type, and how the user's changes a built-in one
//	builtin.go   the built-in ones
//	turn.go      what TurnProgram reads
//	login.go     what a login may hold
package agent
