//go:build unix

package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/agent"
	"github.com/ws/ws/internal/broker"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/login"
	"github.com/ws/ws/secrets"
)

// StandIns returns one for each of the settings that holds a credential, or something of another project.
// Those that are brokered become placeholders.
func (h Home) StandIns(project string, brokered []broker.Credential) (standIns []StandIn) {
	for _, path := range h.Settings {
		data, _ := fsx.ReadFile(fsx.Disk, path) // then the task can't read it either
		shown := data
		if fsx.Base(path) == agent.ClaudeState {
			shown = login.Concealed(path, agent.StateFor(data, project))
		}
		if content := WithoutTokens(broker.Conceal(string(shown), brokered)); content != string(data) {
			standIns = append(standIns, StandIn{path, content})
		}
	}
	return standIns
}

// assignment matches a name and its value, as shells, JSON, TOML, YAML and git write them.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	const name = `(?:\b(?:set(?: +-\w+)*|setenv) +(\w+) +|([A-Za-z_][\w-]*)["']?[ \t]*[=:][ \t]*)`
	const quoted = `"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
	const bare = `(?i:(?:authorization: *)?(?:bearer|basic) +)?[^\s"';,{(\[]+`
	return regexp.MustCompile(name + `(` + quoted + `|` + bare + `)`)
})

// WithoutTokens empties the values that are credentials, and so leaves a file's syntax whole.
func WithoutTokens(content string) string {
	for _, m := range slices.Backward(secrets.Find(content)) {
		content = content[:m.Start] + content[min(m.End, len(content)):]
	}
	if strings.Contains(content, "://") && strings.Contains(content, "@") {
		content = withoutURLLogins(content)
	}
	lower := strings.ToLower(content)
	signs := strings.Fields("key token secret pass auth credential cookie dsn webhook _pat _pwd")
	if !slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) }) {
		return content // which spares most runs the pattern
	}
	for _, at := range slices.Backward(assignment().FindAllStringSubmatchIndex(content, -1)) {
		name := content[max(at[2], at[4]):max(at[3], at[5])]
		start, end := at[6], at[7]
		if strings.ContainsAny(content[start:start+1], `"'`) {
			start, end = start+1, end-1
		}
		if isCredential(name, content[start:end]) {
			content = content[:start] + content[end:]
		}
	}
	return content
}

// isCredential goes by a setting's name, and passes over the values that only say where or of what kind one is.
func isCredential(name, value string) bool {
	name = strings.ToLower(name)
	isHeader := name == "authorization" || name == "extraheader"
	if value == "" || !isHeader && !secrets.SensitiveVariable(name, "") {
		return false
	}
	words := strings.Fields(value)
	isReference := strings.ContainsAny(value, "$`") || strings.ContainsAny(value[:1], "/~{!.") ||
		len(words) > 0 && broker.IsPlaceholder(words[len(words)-1]) ||
		strings.Trim(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
	isWord := strings.Trim(value, "abcdefghijklmnopqrstuvwxyz_") == "" || strings.Trim(value, "0123456789") == ""
	isPassword := strings.Contains(name, "pass") && !slices.Contains([]string{"true", "false", "null"}, value)
	return !isReference && (!isWord || isPassword)
}
