package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/login"
	"github.com/ws/ws/internal/policy/agent"
)

// StandIns returns a stand-in for each file in h.Settings that holds a credential, or data about another project. A
// brokered credential becomes its placeholder, and any other credential is emptied.
func (h Home) StandIns(project string, brokered []broker.Credential) (standIns []StandIn) {
	for _, path := range h.Settings {
		data, err := fsx.ReadFile(fsx.Disk, path)
		of := func(data []byte) string {
			if fsx.Base(path) == agent.ClaudeState {
				data = login.Concealed(path, agent.StateFor(data, project))
			}
			return WithoutTokens(broker.Conceal(string(data), brokered))
		}
		if content := of(data); content != string(data) || err != nil {
			standIns = append(standIns, StandIn{Path: path, Content: content, Of: of})
		}
	}
	return standIns
}

// assignment matches a name and its value, as shells, JSON, TOML, YAML and git write them.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	const inFish = `\b(?:set(?: +-\w+)*|setenv) +(\w+) +`
	const flag = `--((?:[a-z]+-)*(?:key|token|password|secret))(?:",\s*| +)`
	const name = `(?:` + inFish + `|` + flag + `|([A-Za-z_][\w-]*)["']?[ \t]*[=:][ \t]*)`
	const quoted = `"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
	const bare = `(?i:(?:authorization: *)?(?:bearer|basic) +)?(?:\\.|[^\s"';{(\[\\])+`
	return regexp.MustCompile(name + `(` + quoted + `|` + bare + `)`)
})

// passwordFlag matches a command line that gives a password after a short flag. The groups hold the text before the
// password.
var passwordFlag = sync.OnceValue(func() *regexp.Regexp {
	const mysql, sshpass = `\b(?:mysql|mariadb)\S*(?: [^\n|;]*?)? -p`, `\bsshpass +-p *`
	const curl = `\bcurl(?: [^\n|;]*?)? -u *[^\s:$]+:`
	return regexp.MustCompile(`(?:(` + mysql + `)|(` + sshpass + `)|(` + curl + `))[^\s"'$;][^\s"';]*`)
})

// WithoutTokens returns the content of a settings file with every credential emptied. The file's syntax stays valid.
func WithoutTokens(content string) string {
	if strings.Contains(content, "://") && strings.Contains(content, "@") {
		content = withoutURLLogins(content)
	}
	for _, m := range slices.Backward(secrets.Find(content)) {
		content = content[:m.Start] + content[min(m.End, len(content)):]
	}
	if strings.Contains(content, " -p") || strings.Contains(content, " -u") {
		content = passwordFlag().ReplaceAllString(content, "$1$2$3")
	}
	lower := strings.ToLower(content)
	signs := strings.Fields("key token secret pass auth credential cookie dsn webhook _pat _pwd")
	if !slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) }) {
		return content // so most runs never compile the pattern
	}
	return withoutAssigned(content)
}

// LogWithoutLogins returns a reflog or a FETCH_HEAD without the credentials in its URLs. Git copies there the URL that
// a pull was given.
func LogWithoutLogins(log string) string {
	if !strings.Contains(log, "://") {
		return log
	}
	var shown strings.Builder
	for line := range strings.Lines(log) {
		if fields, message, _ := strings.Cut(line, "\t"); strings.Contains(message, "://") {
			line = fields + "\t" + WithoutTokens(message)
		}
		shown.WriteString(line)
	}
	return shown.String()
}

// withoutAssigned empties each value that is assigned to the name of a credential.
func withoutAssigned(content string) string {
	for _, at := range slices.Backward(assignment().FindAllStringSubmatchIndex(content, -1)) {
		name := content[max(at[2], at[4], at[6]):max(at[3], at[5], at[7])]
		start, end := at[8], at[9]
		quote := content[start]
		if quote == '"' || quote == '\'' {
			start, end = start+1, end-1
		} else {
			end = start + len(strings.TrimRight(content[start:end], ",}]"))
		}
		kept := ""
		if value := content[start:end]; !isCredential(name, value, quote == '\'') {
			kept = value
			if quote == '"' || quote == '\'' { // a quoted command, such as an alias, can hold assignments too
				kept = withoutAssigned(value)
			}
		}
		content = content[:start] + kept + content[end:]
	}
	return content
}

// variableName matches a value that is only the name of the variable that holds a credential.
var variableName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Z]+|[A-Z][A-Z0-9]*(_[A-Z0-9]+)+)$`)
})

// isCredential reports whether a setting holds a credential, judging by its name. A value that only says where a
// credential is, or of what kind, does not count. In a literal (single-quoted) value, a dollar sign marks a variable
// only at the start.
func isCredential(name, value string, isLiteral bool) bool {
	name = strings.ToLower(name)
	isKnown := slices.Contains([]string{"authorization", "extraheader", "smtppass"}, name)
	words := strings.Fields(value)
	if len(words) == 0 || !isKnown && !secrets.SensitiveVariable(name, "") {
		return false
	}
	last := words[len(words)-1]
	isReference := !isLiteral && strings.ContainsAny(value, "$`") || last[0] == '$' ||
		strings.ContainsAny(value[:1], "/~{!.$-") || broker.IsPlaceholder(last) ||
		variableName().MatchString(value) && !strings.Contains(name, "pass")
	isWord := strings.Trim(value, "abcdefghijklmnopqrstuvwxyz_") == "" || strings.Trim(value, "0123456789") == ""
	isPassword := strings.Contains(name, "pass") && !slices.Contains([]string{"true", "false", "null"}, value)
	return !isReference && (!isWord || isPassword)
}
