package agent

import (
	"encoding/json"
	"strings"
)

// ClaudeState is the name of the file in which Claude Code mixes its counters with the user's key, MCP servers and
// projects.
const ClaudeState = ".claude.json"

// StateFor returns the content of a ClaudeState file with everything about other projects removed. Of a directory above
// the project, only the user's trust is kept. The result is an empty object if state is not a JSON object.
func StateFor(state []byte, project string) []byte {
	var fields, projects map[string]json.RawMessage
	if json.Unmarshal(state, &fields) != nil || fields == nil {
		return []byte("{}")
	}
	_ = json.Unmarshal(fields["projects"], &projects) // a new file has no projects
	for dir, entry := range projects {
		var above struct {
			IsTrusted bool `json:"hasTrustDialogAccepted"`
		}
		switch {
		case strings.HasPrefix(dir+"/", project+"/"):
		case strings.HasPrefix(project, strings.TrimSuffix(dir, "/")+"/") && json.Unmarshal(entry, &above) == nil:
			projects[dir], _ = json.Marshal(above) // it has only a bool
		default:
			delete(projects, dir)
		}
	}
	if projects != nil {
		fields["projects"], _ = json.Marshal(projects) // its parts were JSON
	}
	delete(fields, "githubRepoPaths")
	delete(fields, "customApiKeyResponses") // it has the ends of keys
	shown, _ := json.MarshalIndent(fields, "", "  ")
	return shown
}
