package policy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/policy/agent"
)

// Under the agent profile, a task sees only an allowlist of the user's home, because a list of things to hide could
// never be complete. This file holds the allowlist.

const (
	configHome = "${XDG_CONFIG_HOME:-~/.config}"
	dataHome   = "${XDG_DATA_HOME:-~/.local/share}"
	cacheHome  = "${XDG_CACHE_HOME:-~/.cache}"
)

// cachesByName are the directories in ~/.cache that belong to development tools. The whole of ~/.cache can't be shown,
// because browsers and mail programs keep their caches there too.
const cachesByName = `go go-build golangci-lint gopls staticcheck pip pipenv uv pypoetry pdm hatch pre-commit prek conda
	rattler pnpm yarn node node-gyp typescript deno prisma ms-playwright puppeteer Cypress electron composer coursier
	bazelisk ccache sccache zig mise nix cabal huggingface/hub torch`

// toolchains are where version managers and package managers install programs and libraries.
var toolchains = sync.OnceValue(func() []string {
	return slices.Concat(
		under("~", `.fnm .nodenv .n .deno .bun/bin .bun/install .npm-global .yarn/bin .yarn/releases .rbenv .rvm
			.gem/ruby .goenv .jenv .jdks .dotnet .ghcup .cabal/store .cabal/packages .stack .opam
			.nix-profile .linuxbrew
			.virtualenvs .conda/envs .conda/environments.txt .pixi .mix .hex/packages .pub-cache .julia .local/lib
			.local/pipx .m2/wrapper .gradle/jdks sdk go/bin miniconda miniconda3 anaconda anaconda3 miniforge3
			mambaforge micromamba .oh-my-zsh .oh-my-bash .bash_it .zprezto .fzf .bashrc.d .zsh/completions`),
		under(dataHome, "fnm mise pnpm uv/python uv/tools pipx pypoetry virtualenvs mamba gem bash-completion zinit"),
		under(cacheHome, cachesByName),
		under("~", strings.Replace(toolCaches, ".cache ", "", 1)),
		under("${CARGO_HOME:-~/.cargo}", "bin registry git .crates.toml .crates2.json"),
		under("${GOPATH:-~/go}", "bin pkg"),
		strings.Fields(`${NVM_DIR:-~/.nvm} ${VOLTA_HOME:-~/.volta} ${RUSTUP_HOME:-~/.rustup} ${PYENV_ROOT:-~/.pyenv}
			${ASDF_DATA_DIR:-~/.asdf} ${SDKMAN_DIR:-~/.sdkman} ${FNM_DIR} ${PNPM_HOME} ${GOROOT} ${GOCACHE}
			${GOMODCACHE} ${JAVA_HOME} ${ANDROID_HOME} ${CONDA_PREFIX} ${MAMBA_ROOT_PREFIX} ${VIRTUAL_ENV} ${GEM_HOME}
			${npm_config_cache} ${npm_config_prefix} ${PIP_CACHE_DIR} ${UV_CACHE_DIR} ${CARGO_TARGET_DIR}
			${SSL_CERT_FILE} ${NODE_EXTRA_CA_CERTS} ${REQUESTS_CA_BUNDLE}`),
	)
})

// settings are the configuration files of shells, git and toolchains. A task gets them without their tokens.
var settings = sync.OnceValue(func() []string {
	return slices.Concat(
		under("~", `.profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d/* .inputrc .aliases
			.oh-my-zsh/custom/*.zsh .gitconfig* .gitignore* .gitattributes .gitmessage* .editorconfig .terminfo
			.tool-versions .nvmrc .node-version .python-version .ruby-version .condarc .mambarc .yarnrc .gemrc`),
		under("${ZDOTDIR:-~}", ".zshenv .zprofile .zshrc .zlogin"),
		under(configHome, `git/config* git/ignore git/attributes git/hooks fish/config.fish fish/conf.d fish/conf.d/*
			fish/functions go/env mise/*.toml uv/uv.toml pnpm/rc pnpm/config.yaml pypoetry/config.toml jj/config.toml`),
		under("${CARGO_HOME:-~/.cargo}", "env config config.toml"),
		strings.Fields("${GIT_CONFIG_GLOBAL} ${BASH_ENV}"),
	)
})

// ShownCaches returns the tools' directories that the allowlist shows in the cache directory dir, usually ~/.cache.
func ShownCaches(dir string) []string { return under(dir, cachesByName) }

// Home is the part of the user's home that the agent profile shows. All its paths exist, and none has a symbolic link
// among its parent directories.
type Home struct {
	// Shown lists the visible paths, sorted. A symbolic link is shown as a link, and its target has an entry of its
	// own.
	Shown []string
	// Settings lists the files, in or beneath Shown, that may hold tokens and so may need a stand-in.
	Settings []string

	// top is the home directory.
	top string
	// names are the entries of top, sorted.
	names []string
	// found remembers what lookUp has returned, since most paths begin alike.
	found map[string]lookedUp
}

// lookedUp says what is at a path.
type lookedUp struct {
	exists bool
	target string // "" unless it is a symbolic link
}

// ListsHome reports whether the policy shows only an allowlist of home.
func (p Policy) ListsHome() bool { return p.Profile == Agent && p.Image == "" }

// Home works out which parts of home the task sees. project is the project's path, which may lead through symbolic
// links. The links are shown too.
func (p Policy) Home(user agent.User, project string) Home {
	h := Home{top: user.Home, found: map[string]lookedUp{}}
	h.names, _ = fsx.Disk.ReadDir(user.Home) // if home can't be listed, nothing in it is shown
	for _, path := range user.Everywhere(toolchains()...) {
		h.show(path)
	}
	for _, dir := range filepath.SplitList(user.Getenv("PATH")) {
		h.showPrograms(dir)
	}
	if program, err := os.Executable(); err == nil { // an agent's hooks run ws
		h.show(program)
	}
	patterns := user.Everywhere(slices.Concat(settings(), strings.Fields(mixedStores), p.Preset.Settings)...)
	for _, pattern := range patterns {
		h.showSettings(pattern)
	}
	for _, dir := range user.Paths(p.Preset.Settings...) {
		h.searchSettings(dir)
	}
	h.showWhatGitNames()
	for _, path := range user.Paths(slices.Concat(p.Preset.Memory, p.Preset.Conversations)...) {
		h.show(path)
	}
	for _, path := range slices.Concat(p.Show, p.Share, p.Cow, []string{project}) {
		if real := h.show(path); fsx.Beneath(real, h.top) {
			h.Shown = append(h.Shown, real) // the user may name any directory
		}
	}
	slices.SortFunc(h.Shown, fsx.Compare)
	h.Shown = slices.Compact(h.Shown)
	return h
}

// lacks reports whether a path lies in an entry of home that does not exist. So most of the allowlist costs no system
// call.
func (h *Home) lacks(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, h.top+"/"), "/")
	_, isThere := slices.BinarySearch(h.names, first)
	return first != "" && !isThere
}

// namesIn returns the entries of a directory, or none if the directory can't be listed.
func (h *Home) namesIn(dir string) []string {
	if dir == h.top {
		return h.names
	}
	if h.lacks(dir) {
		return nil
	}
	names, _ := fsx.Disk.ReadDir(dir)
	return names
}

// show adds a path to Shown, with each symbolic link on the way to it. It returns the path with the links resolved, or
// "" if nothing is there.
func (h *Home) show(path string) string {
	const mostLinks = 40
	if h.lacks(path) {
		return ""
	}
	var links []string
	reached := "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(reached, name)
		found := h.lookUp(next)
		if !found.exists || len(links) > mostLinks {
			return ""
		}
		if target := found.target; target != "" {
			links = append(links, next)
			rest, next = target+"/"+rest, reached
			if filepath.IsAbs(target) {
				next = "/"
			}
		}
		reached = next
	}
	for _, path := range append(links, reached) {
		// A variable or a link can name a directory that holds everything.
		if fsx.Beneath(path, h.top) && (path != reached || !isCommonDir(h.top, path)) {
			h.Shown = append(h.Shown, path)
		}
	}
	return reached
}

// lookUp says what is at a path whose directories are no links. It makes at most one system call for each path, because
// a warm sandbox works out its Home again before each command.
func (h *Home) lookUp(path string) lookedUp {
	found, isKnown := h.found[path]
	if !isKnown {
		target, err := os.Readlink(path)
		found = lookedUp{exists: err == nil || errors.Is(err, syscall.EINVAL), target: target}
		h.found[path] = found
	}
	return found
}

// showSettings shows the paths that a pattern matches, and adds the regular files among them to Settings. Only the last
// part of the pattern may have a wildcard.
func (h *Home) showSettings(pattern string) {
	paths := []string{pattern}
	if strings.Contains(fsx.Base(pattern), "*") {
		paths = nil
		for _, name := range h.namesIn(fsx.Parent(pattern)) {
			if isMatch, _ := filepath.Match(fsx.Base(pattern), name); isMatch {
				paths = append(paths, fsx.Parent(pattern)+"/"+name)
			}
		}
	}
	for _, path := range paths {
		if real := h.show(path); real != "" && fsx.Probe(real).IsRegular() && !slices.Contains(h.Settings, real) {
			h.Settings = append(h.Settings, real)
		}
	}
}

// searchSettings adds to Settings the files beneath an agent's directory that may hold tokens, such as the .env and
// mcp.json files of its skills and plugins.
func (h *Home) searchSettings(dir string) {
	top := h.show(dir)
	if top == "" || !fsx.Probe(top).IsDir() {
		return
	}
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // the task can't list that directory either
		case entry.IsDir() && slices.Contains(dependencyDirs, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular() && (looksSecret(entry.Name()) || strings.HasSuffix(path, "mcp.json")):
			h.Settings = append(h.Settings, path)
		}
		return nil
	})
}

// showWhatGitNames adds the files that git's settings include, or take ignores, attributes, hooks or a template from.
func (h *Home) showWhatGitNames() {
	const mostSettings = 1000
	for i := 0; i < min(len(h.Settings), mostSettings); i++ { // the list grows
		path := h.Settings[i]
		if !strings.Contains(path[len(fsx.Parent(fsx.Parent(path))):], "git") {
			continue
		}
		data, _ := fsx.ReadFile(fsx.Disk, path) // then git can't read it either
		for _, named := range config.NamedPaths(data) {
			if rest, isInHome := strings.CutPrefix(named, "~/"); isInHome {
				named = filepath.Join(h.top, rest)
			} else if !filepath.IsAbs(named) {
				named = filepath.Join(fsx.Parent(path), named)
			}
			h.showSettings(named)
		}
	}
}

// showPrograms adds a directory on PATH, with the installations of the programs that are in it or that it links to.
func (h *Home) showPrograms(dir string) {
	if !filepath.IsAbs(dir) {
		return
	}
	real := h.show(filepath.Clean(dir))
	if !fsx.Beneath(real, h.top) && real != "/usr/local/bin" {
		return
	}
	h.showInstallation(real)
	programs, _ := os.ReadDir(real) // a directory that can't be listed offers no programs
	for _, program := range programs {
		if program.Type()&os.ModeSymlink == 0 {
			continue
		}
		if target := h.show(real + "/" + program.Name()); fsx.Beneath(target, h.top) {
			h.showInstallation(fsx.Parent(target))
		}
	}
}

// showInstallation shows the files that the programs in a directory need. The parent directory might be another
// project, or hold a tool's login, so it is shown only if it is laid out like an installation.
func (h *Home) showInstallation(dir string) {
	if before, _, isPackage := strings.Cut(dir+"/", "/node_modules/"); isPackage {
		h.show(before + "/node_modules")
		return
	}
	prefix := fsx.Parent(dir)
	has := func(name string) bool { return fsx.Probe(prefix + "/" + name).Exists() }
	isInstallation := slices.ContainsFunc([]string{"lib", "libexec", "share", "pkg/tool"}, has)
	if fsx.Base(dir) == "bin" && isInstallation && !has(".git") && !has(".env") {
		h.show(prefix)
	}
}
