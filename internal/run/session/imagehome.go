package session

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
)

// A task on an image has the image's home, because toolchains such as rustup and pyenv are installed there. What the
// user shows of their own home stays at its real path, and the image's home has a link to it.

// chooseImageHome returns the directory of the image that is to be the task's home. It returns "" if the task is to
// have the path of the user's home: if the image has no home, if the user asks for theirs, or for an agent, whose login
// and conversations are at that path.
func (t *task) chooseImageHome() string {
	wantsUsers := slices.Contains(t.policy.Env, "HOME") || fsx.WithinAny(t.project.Home, t.broughtIn())
	asked := policy.Get(t.policy.Env, "HOME")
	if filepath.IsAbs(asked) && project.Resolve(asked) != t.project.Home {
		return filepath.Clean(asked)
	}
	if wantsUsers || t.policy.Agent != "" {
		return ""
	}
	return t.image.Home()
}

// coversImageHome reports whether the task is an agent whose empty home would lie over the image's home.
func (t *task) coversImageHome() bool {
	home := t.project.Home
	isEmpty := !fsx.WithinAny(home, append(t.broughtIn(), t.project.Root))
	return t.policy.Agent != "" && t.imageHome == "" && isEmpty && home != "" && fsx.Within(t.image.Home(), home)
}

// toolchainHomes lists where toolchains install themselves in home, each with the variable that names another place.
var toolchainHomes = [][2]string{
	{".rustup", "RUSTUP_HOME"}, {".cargo", "CARGO_HOME"}, {".pyenv", "PYENV_ROOT"}, {".rbenv", "RBENV_ROOT"},
	{".nvm", "NVM_DIR"}, {".volta", "VOLTA_HOME"}, {".bun", "BUN_INSTALL"}, {".asdf", "ASDF_DATA_DIR"},
	{".sdkman", "SDKMAN_DIR"}, {".gradle", "GRADLE_USER_HOME"}, {".opam", "OPAMROOT"}, {".elan", "ELAN_HOME"},
	{".local", "PYTHONUSERBASE"}, {".local/share/mise", "MISE_DATA_DIR"}, {"go", "GOPATH"},
}

// withImagesToolchains returns env with variables that lead to the toolchains in the image's home, for an agent, whose
// HOME is the user's.
func (t *task) withImagesToolchains(env []string) []string {
	if t.policy.Agent == "" || t.imageHome != "" {
		return env
	}
	home := t.image.Home()
	isOutOfSight := fsx.Within(home, t.project.Home) && !t.coversImageHome()
	if home == "" || home == t.project.Home || isOutOfSight {
		return env
	}
	for _, toolchain := range toolchainHomes {
		dir, variable := filepath.Join(home, toolchain[0]), toolchain[1]
		if _, exists := t.image.Dir(dir); exists && policy.Get(env, variable) == "" {
			env = policy.Set(env, variable+"="+dir)
		}
	}
	return env
}

// broughtIn returns the real paths that the user has asked the task to see, as the user has spelled them.
func (t *task) broughtIn() []string {
	return slices.Concat(t.policy.Show, t.policy.Share, t.policy.Cow)
}

// linksInImageHome returns a link in the image's home for each path that the user has brought in from their own.
// The sandbox leaves out a link that is in the way of a mount.
func (t *task) linksInImageHome(home string) (links []sandbox.File) {
	if home == "/" || t.project.Home == "" {
		return nil // a link such as /bin would replace the image's system
	}
	targets := map[string]string{}
	for _, path := range t.broughtIn() {
		for _, usersHome := range []string{t.project.Home, filepath.Clean(t.project.Getenv("HOME"))} {
			if fsx.Beneath(path, usersHome) {
				targets[home+fsx.Rest(path, usersHome)] = project.Resolve(path)
			}
		}
	}
	for _, path := range policy.Except(slices.Collect(maps.Keys(targets)), nil) { // none is beneath another
		links = append(links, sandbox.File{Path: path, Link: targets[path]})
	}
	return links
}
