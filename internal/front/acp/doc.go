// Package acp stands between an editor and a coding agent that speak version 1 of the Agent Client Protocol: JSON-RPC,
// with one message on each line. The editor runs on the user's machine and is trusted. The agent runs in a workspace's
// sandbox and is not trusted. A "session" is one conversation, and a "turn" lasts from a prompt to the agent's answer.
//
// The relay keeps these invariants:
//
//   - The agent can't make the editor read, write or run anything on the real machine (guard.go).
//   - No line of the agent's reaches the editor as it was written. Each message is parsed, judged and written anew, so
//     that the editor can't read it in another way than the relay did (message.go).
//   - Only a prompt from the editor can apply, discard or rewind, and the agent never sees that prompt (commands.go).
//   - Every request of the editor's gets one answer, even if the agent dies.
//   - All else passes in order, whether or not the relay knows it.
//
// Suppose that the user sends "rename f to g". The relay begins a turn in the workspace, and passes the prompt on with
// the workspace's notice before it. The agent's updates stream to the editor. When the agent answers, the relay seals
// the turn as a step, sends the step's diff as a finished tool call, and only then passes the answer on.
package acp
