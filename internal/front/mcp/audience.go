package mcp

import (
	"context"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A result has two forms: fields for programs, and content for a model. Some clients drop the content of any result
// that has fields, and give their model the fields as one line of JSON, in which source code is escaped. The protocol
// has no way for a client to say so. The server therefore knows those clients by name, and sends them no fields.
// scripts/try-agents checks that with the real programs.
var dropsContent = []string{"claude-code", "codex-mcp-client"}

// sendsFields reports whether a client's results have structuredContent.
func (s *server) sendsFields(client *sdk.Implementation) bool {
	return s.AlwaysFields || client == nil || !slices.Contains(dropsContent, client.Name)
}

// listTools is middleware. It takes the output schemas out of the list of tools for a client that gets no fields, since
// a tool with such a schema must always send fields.
func (s *server) listTools(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		asked, isList := request.(*sdk.ListToolsRequest)
		if err != nil || !isList || s.sendsFields(asked.ClientInfo()) {
			return result, err
		}
		tools := result.(*sdk.ListToolsResult).Tools
		for i, registered := range tools {
			tool := *registered
			tool.OutputSchema = nil
			tools[i] = &tool
		}
		return result, nil
	}
}
