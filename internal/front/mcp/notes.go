package mcp

import (
	"context"
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/workspace"
)

// notesField is the field that any result may have, for what the model should know besides. A note in the text alone
// would be lost with a client that gives its model only the fields.
const notesField = "notes"

// notices returns the workspace's notice for the model, as a list of at most one note.
func (s *server) notices(ctx context.Context, w *workspace.Workspace, afterOwnChange bool) []string {
	if ctx.Err() != nil {
		return nil // the client won't read this result
	}
	o := workspace.NoticeOptions{Sandbox: s.Sandbox, AfterOwnChange: afterOwnChange}
	notice, _ := w.Notice(ctx, o) // what can't be told now stays for the next call
	if notice == "" {
		return nil
	}
	return []string{secrets.Mask(notice)}
}

func withNotesField(schema *jsonschema.Schema) *jsonschema.Schema {
	if schema.Properties[notesField] == nil {
		schema.Properties[notesField] = &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{Type: "string"}}
	}
	return schema
}

// withNotes returns a tool's result as JSON, with notes after any that the result has.
func withNotes(out any, notes []string) (json.RawMessage, error) {
	data, err := json.Marshal(out)
	if err != nil || len(notes) == 0 {
		return data, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	var own []string
	_ = json.Unmarshal(fields[notesField], &own)                // most results have none
	fields[notesField], _ = json.Marshal(append(own, notes...)) // they are only strings
	return json.Marshal(fields)
}
