package agent

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestChangeServers(t *testing.T) {
	const real = `{"z":1,"mcpServers":{"a":{"token":"real"}},"projects":{"/other":{"n":1}}}`
	const shown = `{"mcpServers":{"a":{"token":""}},"z":1}`
	for _, c := range []struct{ name, state, left, want string }{
		{"only counters change", real, `{"mcpServers":{"a":{"token":""}},"z":2}`, real},
		{"the file is cut short", real, `{"mcpServers":{`, real},
		{
			"a server is added", real, `{"mcpServers":{"a":{"token":""},"b":{}}}`,
			`{"z":1,"mcpServers":{"a":{"token":"real"},"b":{}},"projects":{"/other":{"n":1}}}`,
		},
		{
			"a server moves to the project", real, `{"projects":{"/p":{"mcpServers":{"a":{}}}}}`,
			`{"z":1,"mcpServers":{},"projects":{"/other":{"n":1},"/p":{"mcpServers":{"a":{}}}}}`,
		},
		{"there is no real file", "", `{"mcpServers":{"a":{"token":""},"b":{}}}`, `{"mcpServers":{"b":{}}}`},
	} {
		var got bytes.Buffer
		err := json.Compact(&got, ChangeServers([]byte(c.state), []byte(shown), []byte(c.left)))
		if err != nil || got.String() != c.want {
			t.Errorf("%s: got %s (%v), want %s", c.name, &got, err, c.want)
		}
	}
}
