// Package mcp serves workspaces to a coding agent over the Model Context Protocol. The "client" is the agent's
// program, and the "model" is the language model behind it, which reads the results. A "tool" is an operation that
// the client can call, and a "job" is a command that the run tool has started.
//
// The server keeps these invariants:
//
//   - Every tool that reads or writes a file does so by running a command in the sandbox. So the sandbox's rules are
//     the only rules about what the client can reach.
//   - The user fixes the sandbox's settings when the server starts, and the client can't change them.
//   - Results are limited in size, and credentials in file content, output and errors are masked (output.go).
//   - What a model has read may be masked, cut short or out of date. A write that would destroy the real content for
//     one of those reasons is refused (lossy.go and readings.go).
//
// Suppose that the client calls read_file on config.yml, which holds an API key. The server prints the file with a
// shell script in the sandbox, replaces the key with "[masked …]", and notes what the client has read. If the client
// then sends that text back through write_file, the server sees that the mask would replace the key. It refuses, and
// advises edit_file, which edits the real content and writes the result as a step of the workspace.
package mcp
