// Package mcp serves workspaces to a coding agent over the Model Context Protocol.
//
// Every tool that reads or writes a file does so by running a command in the
// sandbox, so there is no second set of rules to get wrong. The sandbox is
// fixed when the server starts, and what the client gets back is bounded and
// has credentials masked.
package mcp
