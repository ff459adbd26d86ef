package review

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// autoRuns lists the endings of the paths that tools run unasked, by who runs them. An ending with a final slash is a
// directory.
var autoRuns = []struct {
	who     string
	endings []string
}{
	{"CI runs this", strings.Fields(`.github/workflows/ .github/actions/ .gitlab-ci.yml .circleci/ .travis.yml
		Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .buildkite/ .drone.yml .woodpecker.yml
		.forgejo/workflows/`)},
	{"the shell runs this on entering the directory", strings.Fields(".envrc .mise.toml mise.toml")},
	{"an editor or agent may run this on opening the project", strings.Fields(`.vscode/tasks.json
		.vscode/settings.json .vscode/launch.json .devcontainer/ .devcontainer.json
		.idea/runConfigurations/ .idea/workspace.xml .exrc .nvim.lua .dir-locals.el .mcp.json
		.claude/settings.json .claude/settings.local.json .claude/hooks/ .cursor/mcp.json .cursor/hooks.json
		.vscode/mcp.json .codex/config.toml .codex/hooks.json .gemini/settings.json .gemini/extensions/
		opencode.json opencode.jsonc .opencode/plugin/ .opencode/plugins/ .opencode/tool/ .opencode/tools/
		.opencode/package.json .gemini/.env .pi/settings.json .pi/extensions/`)},
	{"a package manager runs this when installing", strings.Fields(`setup.py build.rs binding.gyp
		.pnpmfile.cjs .yarnrc.yml .npmrc .cargo/config.toml`)},
	{"a git hook manager runs this", strings.Fields(".pre-commit-config.yaml lefthook.yml .lefthook.yml .husky/")},
	{"a shell or login session runs this when it starts", strings.Fields(`.bashrc .bash_profile
		.bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .xprofile .xinitrc
		.config/fish/ .config/autostart/ .config/systemd/user/ .config/environment.d/ .ssh/rc`)},
}

// autoRun says who would run a changed file without being asked; "" if nobody would.
func autoRun(c *Change, name string) string {
	name = "/" + name
	for _, kind := range autoRuns {
		for _, ending := range kind.endings {
			if hasEnding(name, ending) {
				return kind.who
			}
		}
	}
	if fsx.Base(name) != "package.json" {
		return ""
	}
	return installScriptRisk(c)
}

// hasEnding reports whether name ends in the given components, or is beneath them if they end in a slash.
func hasEnding(name, ending string) bool {
	if !strings.HasSuffix(name, ending) && !strings.HasSuffix(ending, "/") {
		return false // which is far quicker to tell than by a search
	}
	at := strings.LastIndex(name, ending)
	return at > 0 && name[at-1] == '/'
}

// installScriptRisk names a script that a change to package.json would have npm install run.
func installScriptRisk(c *Change) string {
	scripts := func(v overlay.Version) map[string]string {
		var manifest struct{ Scripts map[string]string }
		data, _, _ := v.Text()
		_ = json.Unmarshal(data, &manifest) // npm won't run what it can't read either
		return manifest.Scripts
	}
	old := scripts(c.Before())
	new := scripts(c.New)
	for _, script := range []string{"preinstall", "install", "postinstall", "prepare", "prepublish"} {
		if new[script] != "" && new[script] != old[script] {
			return "npm install runs the changed " + script + " script"
		}
	}
	return ""
}

// ignoredPrograms returns one finding for all the programs among the ignored files, since a review does not name those
// files.
func (r *Review) ignoredPrograms() []Finding {
	count := 0
	var places []string
	for _, c := range r.Changes {
		if c.Scope != Ignored || !isProgram(c) {
			continue
		}
		count++
		if len(places) >= 100 {
			continue
		}
		place := text.Path(r.Name(c.IgnoredDir))
		if !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	if count == 0 {
		return nil
	}
	message := text.Count(count, "program") + " among the ignored files, in " + text.Some(places, 3)
	return []Finding{{Rule: "auto-run", Message: message}}
}

// isProgram reports whether an ignored file is one that something may run.
func isProgram(c *Change) bool {
	if !c.New.Mode.IsRegular() {
		return false
	}
	if c.New.Mode&0o111 != 0 || strings.HasSuffix(c.Path, ".pth") {
		return true
	}
	return c.IgnoredDir == c.Path && autoRun(c, c.Path) != ""
}
