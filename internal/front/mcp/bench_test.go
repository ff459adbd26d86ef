package mcp

import (
	"os/exec"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func BenchmarkAnEditWithItsStep(b *testing.B) {
	c := connect(b, Options{})
	must(b, exec.Command("git", "init", "-q", c.w.Project().Root()).Run())
	call := &sdk.CallToolParams{Name: "run", Arguments: map[string]string{"command": "echo x >> log"}}
	for b.Loop() {
		result, err := c.session.CallTool(b.Context(), call)
		if err != nil || result.IsError {
			b.Fatal(result, err)
		}
	}
}
