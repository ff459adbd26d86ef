package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/policy/agent"
)

// credentialStores are hidden under every profile but trusted, both in their usual places and where variables put them.
var credentialStores = sync.OnceValue(func() []string {
	return slices.Concat(
		under("~", `.ssh .oci .git-credentials .pypirc .my.cnf .vault-token .pki .mozilla .thunderbird .aws .kube
			.gem/credentials .terraform.d/credentials.tfrc.json .m2/settings-security.xml`),
		under("${XDG_CONFIG_HOME:-~/.config}", `gcloud gh glab-cli hub op rclone sops doctl git/credentials
			google-chrome chromium BraveSoftware containers/auth.json github-copilot`),
		under("${XDG_DATA_HOME:-~/.local/share}", "keyrings kwalletd"),
		under("${CARGO_HOME:-~/.cargo}", "credentials credentials.toml"),
		strings.Fields(`${GNUPGHOME:-~/.gnupg} ${AZURE_CONFIG_DIR:-~/.azure} ${NETRC:-~/.netrc} ${PGPASSFILE:-~/.pgpass}
			${PASSWORD_STORE_DIR:-~/.password-store} ${DOCKER_CONFIG:-~/.docker}/config.json
			${GH_CONFIG_DIR} ${CLOUDSDK_CONFIG} ${AWS_SHARED_CREDENTIALS_FILE} ${REGISTRY_AUTH_FILE}
			${XDG_CACHE_HOME:-~/.cache}/huggingface/token ${GEMINI_CLI_HOME:-~}/.gemini/.env`),
	)
})

// mixedStores are the files that hold a tool's settings, and may hold credentials among them.
const mixedStores = `${NPM_CONFIG_USERCONFIG:-~/.npmrc} ~/.yarnrc.yml ~/.m2/settings.xml
	${PIP_CONFIG_FILE} ~/.pip/pip.conf ${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf
	${GRADLE_USER_HOME:-~/.gradle}/gradle.properties`

// Stores returns the existing credential stores that the profile hides: those of tools, the logins of agents, and each
// file of mixed settings that holds a credential.
func (p Policy) Stores(user agent.User) (paths []string) {
	if p.Profile == Trusted {
		return nil
	}
	for _, path := range user.Everywhere(credentialStores()...) {
		if !fsx.Within(user.Home, path) { // a variable can name anything
			paths = appendExisting(paths, path)
		}
	}
	for _, login := range user.Logins(p.OtherAgents) {
		// Whoever shares an agent's directory means to run that agent.
		sharesDir := func(dir string) bool { return fsx.Beneath(login, dir) && !isCommonDir(user.Home, dir) }
		if !slices.ContainsFunc(p.Share, sharesDir) {
			paths = appendExisting(paths, login)
		}
	}
	for _, standIn := range StandIns(user, nil) {
		paths = append(paths, standIn.Path)
	}
	return paths
}

// isCommonDir reports whether dir is, or contains, a directory that many programs share, such as ~/.config.
func isCommonDir(home, dir string) bool {
	return fsx.HoldsAny(dir, under(home, ".local/share/x .local/state/x .config/x .cache/x"))
}

// StandIn is the content that a task gets in place of a file that mixes settings with credentials.
type StandIn struct {
	Path, Content string
	// Of, if set, computes the Content for another version of the real file.
	Of func(version []byte) string
}

// StandIns returns a stand-in for each package manager's settings file, such as ~/.npmrc, that holds a credential. A
// brokered credential becomes its placeholder, and any other credential is removed.
func StandIns(user agent.User, brokered []broker.Credential) (standIns []StandIn) {
	for _, path := range user.Everywhere(strings.Fields(mixedStores)...) {
		for _, resolved := range appendExisting(nil, path) {
			if !fsx.Probe(resolved).IsRegular() {
				continue
			}
			data, _ := fsx.ReadFile(fsx.Disk, resolved) // then the task can't read it either
			shown := withoutCredentials(broker.Conceal(string(data), brokered))
			if shown != string(data) {
				standIns = append(standIns, StandIn{Path: resolved, Content: shown})
			}
		}
	}
	return standIns
}

// credentialWords matches the words that mark a setting's name as that of a credential.
const credentialWords = `_auth|token|authident|password|passphrase|secret|api[_.-]?key|private[_.-]?key`

var credentialPatterns = sync.OnceValue(func() (patterns struct{ setting, element, url *regexp.Regexp }) {
	// A value can go on in lines that are indented further, or after a backslash.
	patterns.setting = regexp.MustCompile(
		`(?i)^[ \t;#]*(?://[^=]*:)?"?([\w.-]*(?:` + credentialWords + `)[\w.-]*|key)"?[ \t]*[=:](.*)`)
	patterns.element = regexp.MustCompile(`(?is)(<(?:password|passphrase|value)>).*?(</(?:password|passphrase|value)>)`)
	patterns.url = regexp.MustCompile(`(://)([^/\s"']+)@`)
	return patterns
})

// withoutCredentials removes the settings that hold a credential, and the logins in URLs.
func withoutCredentials(content string) string {
	patterns := credentialPatterns()
	content = patterns.element.ReplaceAllString(content, "$1$2")
	content = withoutURLLogins(content)
	var kept strings.Builder
	dropped := "" // the previous line, if it was dropped
	indent := 0   // the indentation of the dropped setting
	for line := range strings.Lines(content) {
		depth := len(line) - len(strings.TrimLeft(line, " \t"))
		if dropped != "" && (depth > indent || strings.HasSuffix(strings.TrimSpace(dropped), `\`)) {
			dropped = line
			continue
		}
		dropped = ""
		match := patterns.setting.FindStringSubmatch(line)
		// A token can also be in the middle of a line, as in YAML's short form.
		isOtherwiseWritten := match == nil && strings.Contains(strings.ToLower(line), "authtoken")
		if isOtherwiseWritten || match != nil && !isReference(match[2]) {
			dropped = line
			indent = depth
			continue
		}
		kept.WriteString(line)
	}
	return secrets.Mask(kept.String())
}

func withoutURLLogins(content string) string {
	return credentialPatterns().url.ReplaceAllStringFunc(content, func(login string) string {
		isAccount := login == "://git@" // as in ssh://git@host
		if isAccount || isReference(login[strings.LastIndexAny(login, ":/")+1:len(login)-1]) {
			return login
		}
		return "://"
	})
}

// isReference reports whether a value only names a credential.
func isReference(value string) bool {
	value = strings.Trim(value, " \t\r\"'")
	isVariable := strings.HasPrefix(value, "${") && strings.Index(value, "}") == len(value)-1 &&
		!strings.Contains(value, "-")
	return isVariable || broker.IsPlaceholder(value)
}
