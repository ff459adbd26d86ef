// Package acp stands between an editor and a coding agent that speak version 1 of the Agent Client Protocol: JSON-RPC,
// with one message on each line. The editor runs on the user's machine and is trusted. The agent runs in a workspace's
// sandbox and is not trusted. A "session" is one conversation, and a "turn" lasts from a prompt to the agent's answer.
// A "notice" is the text that tells the agent of the user's comments, and of the work that the user has taken back.
// The "relay" is this package's part: it reads each side's messages, and decides what the other side gets.
//
// The relay keeps these invariants:
//
//   - The agent can't make the editor read, write or run anything on the real machine (guard.go).
//   - No line of the agent's reaches the editor as it was written. Each message is parsed, checked and written anew,
//     so that a line which the relay took for harmless can't mean something else to the editor (message.go).
//   - Only a prompt from the editor can apply, discard or rewind, and the agent never sees that prompt (commands.go).
//   - Every request of the editor's gets one answer, even if the agent dies.
//   - Every other message passes in order, even if the relay does not know its method.
//
// Suppose that the user sends "rename f to g". The relay begins a turn in the workspace, and passes the prompt on with
// the workspace's notice before it. The agent's updates stream to the editor. When the agent answers, the relay seals
// the turn as a step, sends the step's diff as a finished tool call, and only then passes the answer on.
package acp
