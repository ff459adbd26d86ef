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

// assignedName matches a name and all up to its value, as shells, JSON, TOML, YAML, git and URLs write them.
var assignedName = sync.OnceValue(func() *regexp.Regexp {
	const inFish = `\b(?:set(?: +-\w+)*|setenv) +(\w+) +`
	const flag = `--((?:[a-z]+-)*(?:key|token|password|secret))(?:",\s*| +)`
	return regexp.MustCompile(inFish + `|` + flag + `|([A-Za-z_][\w-]*)(?:\\?"|')?[ \t]*[=:][ \t]*`)
})

// assignedValue matches a value at the start of a text. If the value is in quotes, a group holds what is between them.
var assignedValue = sync.OnceValue(func() *regexp.Regexp {
	const quoted = `"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|\\"((?:[^"\\\n]|\\[^"\n])*)\\"`
	const bare = `(?i:(?:authorization: *)?(?:bearer|basic) +)?(?:\\.|[^\s"';{(\[\\])+`
	return regexp.MustCompile(`^(?:` + quoted + `|` + bare + `)`)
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
	signs := strings.Fields("key token secret pass auth credential cookie dsn webhook _pat pwd sig= signature= jwt=")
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

// withoutAssigned empties each value that is assigned to the name of a credential. It looks inside other values too,
// since a URL, a list of options or an alias can hold such assignments.
func withoutAssigned(content string) string {
	var shown strings.Builder
	copied := 0   // content[:copied] has been dealt with
	outerEnd := 0 // the end of the last unquoted value that was kept
	for _, at := range assignedName().FindAllStringSubmatchIndex(content, -1) {
		if at[0] < copied {
			continue
		}
		a := assignment{name: content[max(at[2], at[4], at[6]):max(at[3], at[5], at[7])], start: at[1]}
		a.isNested = at[0] < outerEnd
		a.isParameter = a.isNested && at[0] > 0 && strings.Contains("?&#", content[at[0]-1:at[0]])
		isPlain := a.start < outerEnd && content[a.start] != '\\' && !a.hasSecretName()
		if isPlain || !a.findValue(content) { // to find each nested value's end would take quadratic time
			continue
		}
		kept := ""
		switch value := content[a.start:a.end]; {
		case a.holdsCredential(content):
		case a.isQuoted:
			kept = withoutAssigned(value)
		default:
			outerEnd = max(outerEnd, a.end)
			continue
		}
		shown.WriteString(content[copied:a.start] + kept)
		copied = a.end
	}
	return shown.String() + content[copied:]
}

// assignment is a name, and the place of its value in a text.
type assignment struct {
	name        string
	start, end  int // without any quotes
	isQuoted    bool
	isNested    bool // it begins in another's unquoted value
	isParameter bool // of a URL
}

// findValue sets the bounds of the value that begins at a.start, and reports whether there is one.
func (a *assignment) findValue(content string) bool {
	rest := content[a.start:]
	at := assignedValue().FindStringSubmatchIndex(rest)
	if at == nil {
		return false
	}
	if inner := max(at[2], at[4], at[6]); inner >= 0 {
		a.start, a.end, a.isQuoted = a.start+inner, a.start+max(at[3], at[5], at[7]), true
		return true
	}
	value := strings.TrimRight(rest[:at[1]], ",}]")
	if next := strings.IndexAny(value, "&#"); a.isParameter && next >= 0 {
		value = value[:next]
	}
	a.end = a.start + len(value)
	return true
}

// hasSecretName reports whether the name is one that credentials have.
func (a assignment) hasSecretName() bool {
	name := strings.ToLower(a.name)
	inURLs := []string{"key", "auth", "pass", "pwd", "jwt", "sig", "signature", "x-amz-signature", "x-goog-signature"}
	return slices.Contains([]string{"authorization", "extraheader", "smtppass"}, name) ||
		a.isParameter && slices.Contains(inURLs, name) || secrets.SensitiveVariable(name, "")
}

// variableName matches a value that is only the name of the variable that holds a credential.
var variableName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Z]+|[A-Z][A-Z0-9]*(_[A-Z0-9]+)+)$`)
})

// holdsCredential reports whether the value is a credential, judging by its name. A value that only says where a
// credential is, or of what kind, does not count. In a literal (single-quoted) value, a dollar sign marks a variable
// only at the start.
func (a assignment) holdsCredential(content string) bool {
	name, value, before := strings.ToLower(a.name), content[a.start:a.end], content[a.start-1]
	words := strings.Fields(value)
	isAddress := a.isNested && before == ':' && strings.Contains(value, "/") // as in git@secrets:team/repo
	if len(words) == 0 || isAddress || !a.hasSecretName() {
		return false
	}
	if a.isParameter {
		return !strings.ContainsAny(value, "$`") && !broker.IsPlaceholder(value)
	}
	isLiteral := before == '\''
	last := words[len(words)-1]
	isReference := !isLiteral && strings.ContainsAny(value, "$`") || last[0] == '$' ||
		strings.ContainsAny(value[:1], "/~{!.$-") || broker.IsPlaceholder(last) ||
		variableName().MatchString(value) && !strings.Contains(name, "pass")
	isWord := strings.Trim(value, "abcdefghijklmnopqrstuvwxyz_") == "" || strings.Trim(value, "0123456789") == ""
	isPassword := strings.Contains(name, "pass") && !slices.Contains([]string{"true", "false", "null"}, value)
	return !isReference && (!isWord || isPassword)
}
