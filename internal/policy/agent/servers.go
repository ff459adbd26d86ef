package agent

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
)

// server names one MCP server in a ClaudeState file. Project is "" for a server that all projects have.
type server struct{ Project, Name string }

// keys returns the JSON keys that lead from the top of the file to the server's definition.
func (s server) keys() []string {
	if s.Project == "" {
		return []string{"mcpServers", s.Name}
	}
	return []string{"projects", s.Project, "mcpServers", s.Name}
}

// ChangeServers finds how the MCP servers differ between the versions old and new of a ClaudeState file, and returns
// state with the same changes. Everything else in state keeps its place, so that the result merges line by line with
// Claude Code's later writes.
func ChangeServers(state, old, new []byte) []byte {
	before, after := serversIn(old), serversIn(new)
	if !json.Valid(new) || len(state) > 0 && !json.Valid(state) {
		return state // a file that was cut short has lost no server
	}
	both := maps.Clone(before)
	maps.Copy(both, after)
	byKeys := func(a, b server) int { return slices.Compare(b.keys(), a.keys()) }
	changed := state
	for _, s := range slices.SortedFunc(maps.Keys(both), byKeys) {
		if !isSameJSON(before[s], after[s]) {
			changed = withMember(changed, s.keys(), after[s])
		}
	}
	var indented bytes.Buffer
	if isSameJSON(changed, state) || json.Indent(&indented, changed, "", "  ") != nil {
		return state
	}
	return append(indented.Bytes(), state[len(bytes.TrimSpace(state)):]...)
}

func serversIn(state []byte) map[server]json.RawMessage {
	type servers struct{ MCPServers map[string]json.RawMessage }
	var all struct {
		servers
		Projects map[string]servers
	}
	_ = json.Unmarshal(state, &all) // Claude Code would find none either
	found := map[server]json.RawMessage{}
	for name, definition := range all.MCPServers {
		found[server{Name: name}] = definition
	}
	for project, own := range all.Projects {
		for name, definition := range own.MCPServers {
			found[server{project, name}] = definition
		}
	}
	return found
}

func isSameJSON(a, b []byte) bool {
	var first, second any
	_ = json.Unmarshal(a, &first) // no text counts as null
	_ = json.Unmarshal(b, &second)
	return reflect.DeepEqual(first, second)
}

// withMember returns a JSON object with value stored under a path of keys. A nil value removes the member. It works on
// the text, because a Go map would lose the order of the members.
func withMember(object []byte, keys []string, value []byte) []byte {
	if len(keys) == 0 {
		return value
	}
	var members [][]byte
	add := func(key string, value []byte) {
		if value != nil {
			quoted, _ := json.Marshal(key) // any string has a JSON form
			members = append(members, slices.Concat(quoted, []byte(":"), value))
		}
	}
	isThere := false
	decoder := json.NewDecoder(bytes.NewReader(object))
	for opening, _ := decoder.Token(); opening == json.Delim('{') && decoder.More(); {
		var member json.RawMessage
		key, _ := decoder.Token() // the object is valid
		_ = decoder.Decode(&member)
		if key == keys[0] {
			isThere = true
			member = withMember(member, keys[1:], value)
		}
		add(key.(string), member)
	}
	if !isThere && value != nil {
		add(keys[0], withMember(nil, keys[1:], value))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}
