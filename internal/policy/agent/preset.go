package agent

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Preset says how to run one agent. In its hosts and paths, ${NAME:-DEFAULT} is a variable of the user's and ~ is home.
type Preset struct {
	Command   []string `toml:"command"`    // the user's arguments follow
	AllowHost []string `toml:"allow-host"` // each may be a URL
	Secret    []string `toml:"secret"`     // as for --secret; one that is not set is left out
	Env       []string `toml:"env"`

	Conversations []string `toml:"conversations"` // directories
	Databases     []string `toml:"databases"`     // SQLite files that hold conversations
	Login         []string `toml:"login"`         // files
	Private       []string `toml:"private"`       // the last part of each may be a pattern

	// Settings are the files and directories in home that it needs. The last part of each may be a pattern.
	Settings []string `toml:"-"`
	// Memory has directories that it loads into later conversations. They are reviewed, even among Conversations.
	Memory []string `toml:"-"`
	// Logs are directories with a file for each conversation about any project. See LogsAbout.
	Logs []string `toml:"-"`
	// Keys are files of its settings that may hold a key, as a login does.
	Keys []string `toml:"-"`
	// Markers are real files by which it knows whose its Conversations are.
	Markers []File `toml:"-"`
	// Runs has prefixes of the strings by which a login would run a program.
	Runs    []string `toml:"-"`
	Files   []File   `toml:"-"`
	Note    string   `toml:"-"` // what the user should hear at each start
	Package string   `toml:"-"` // on npm

	// User is set by For. Its variables include those that the agent's own settings give.
	User User `toml:"-"`
	// foreign has databases that belong to its runs outside. No task sees those.
	foreign []string
	fit     func(p *Preset, s Start) error
}

// Start is one start of an agent.
type Start struct {
	Argv []string
	Dir  string // that it starts in
	Top  string // of the repository; "" if there is none
}

// For fits the preset to the user's own settings and to one start, whose final arguments become the Command.
func (p Preset) For(u User, s Start) (Preset, error) {
	p.User, p.Command = u, slices.Clone(s.Argv)
	if p.fit == nil {
		return p, nil
	}
	err := p.fit(&p, s)
	return p, err
}

// File is one that ws gives the agent. It is in /run/ws, or in a private directory.
type File struct{ Path, Content string }

// with returns the preset as the user's table changes it: a command replaces its own, and lists add to its own.
func (p Preset) with(user Preset) Preset {
	if len(user.Command) > 0 {
		p.Command = user.Command
		p.Note = "" // it is about the flags that this replaces
	}
	p.AllowHost = slices.Concat(p.AllowHost, user.AllowHost)
	p.Secret = slices.Concat(p.Secret, user.Secret)
	p.Env = slices.Concat(p.Env, user.Env)
	p.Conversations = slices.Concat(p.Conversations, user.Conversations)
	p.Databases = slices.Concat(p.Databases, user.Databases)
	p.Login = slices.Concat(p.Login, user.Login)
	p.Settings = slices.Concat(p.Settings, user.Private)
	p.Private = slices.Concat(p.Private, user.Private)
	return p
}

// All returns the built-in presets with the user's, by name.
func All(users map[string]Preset) map[string]Preset {
	all := builtIn()
	for name, user := range users {
		preset, known := all[name]
		if !known {
			preset.Command = []string{name}
			preset.Settings = []string{"~/." + name, "${XDG_CONFIG_HOME:-~/.config}/" + name}
		}
		all[name] = preset.with(user)
	}
	return all
}

// Names returns those of All, sorted.
func Names(users map[string]Preset) []string { return slices.Sorted(maps.Keys(All(users))) }

// User is whose variables and home a preset is read with.
type User struct {
	Home   string
	Getenv func(string) string
}

// Expand fills in the variables in text.
func (u User) Expand(text string) string {
	return os.Expand(text, func(inside string) string {
		if inside == "$" {
			return inside
		}
		name, fallback, _ := strings.Cut(inside, ":-")
		return cmp.Or(u.Getenv(name), fallback)
	})
}

// Paths expands a list, and leaves out what is then no absolute path.
func (u User) Paths(list ...string) (paths []string) {
	for _, path := range list {
		path = u.Expand(path)
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome && u.Home != "" {
			path = u.Home + "/" + rest
		}
		if filepath.IsAbs(path) {
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}

// Everywhere is Paths that also has the places where they would be if no variable were set.
func (u User) Everywhere(list ...string) []string {
	plain := User{Home: u.Home, Getenv: func(string) string { return "" }}
	paths := slices.Concat(u.Paths(list...), plain.Paths(list...))
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Logins returns the files of every agent that hold credentials.
func (u User) Logins(users map[string]Preset) (paths []string) {
	for _, preset := range All(users) {
		paths = append(paths, u.Credentials(preset)...)
	}
	slices.Sort(paths)
	return paths
}

// Credentials returns those of one agent. Its databases count, since they can hold its accounts.
func (u User) Credentials(p Preset) []string {
	paths := u.Everywhere(p.Login...)
	for _, database := range u.Everywhere(slices.Concat(p.Databases, p.foreign)...) {
		paths = append(paths, database, database+"-wal")
	}
	return paths
}
