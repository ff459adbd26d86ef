package mcp

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestNotices(t *testing.T) {
	c := connect(t, Options{})
	root := c.w.Project().Root()
	c.want("write_file", `{"path": "f", "content": "one\n"}`, `!Notice`)
	c.want("write_file", `{"path": "g", "content": "two\n"}`, `!Notice`)
	must(t, c.w.Comment(t.Context(), root+"/f", 1, "spell it out"))
	must(t, c.w.Comment(t.Context(), root+"/.env", 1, "leave this alone"))
	var result struct{ StructuredContent struct{ Notes []string } }
	must(t, json.Unmarshal([]byte(c.want("read_file", `{"path": "f"}`, "leave this", "!private-text")), &result))
	if notes := result.StructuredContent.Notes; !strings.Contains(strings.Join(notes, ""), `"f:1", which reads "one"`) {
		t.Errorf("the structured result has the notes %q", notes)
	}
	c.want("status", `{}`, "!Notice")

	must(t, c.w.Rewind(t.Context(), 1))
	c.want("edit_file", `{"path": "g", "old_text": "two", "new_text": "2"}`, `"isError":true`, "The user rewound")
	c.want("discard", `{}`, "!Notice")
	c.want("status", `{}`, "!Notice")
}
