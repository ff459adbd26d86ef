package agent

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Preset says how to run one agent. In its hosts and paths, ${NAME:-DEFAULT} is a variable of the user's, and ~ is
// home. The user can set the fields that have a TOML key, in an [agent.NAME] section.
type Preset struct {
	// Command starts the agent. The user's arguments follow it.
	Command []string `toml:"command"`
	// ACP starts the agent for an editor that speaks the Agent Client Protocol. It is empty if the agent can't do that.
	ACP []string `toml:"acp"`
	// AllowHost lists the hosts that the agent needs. Each may be a URL.
	AllowHost []string `toml:"allow-host"`
	// Secret lists keys as for --secret. A key whose variable is not set is left out.
	Secret []string `toml:"secret"`
	// Env lists variables as for --env.
	Env []string `toml:"env"`

	// Conversations are the directories that hold the agent's conversations.
	Conversations []string `toml:"conversations"`
	// Databases are SQLite files that hold conversations.
	Databases []string `toml:"databases"`
	// Login lists the files that hold the agent's keys and tokens.
	Login []string `toml:"login"`
	// Private lists the agent's logs, caches and indexes. The last part of each path may be a pattern.
	Private []string `toml:"private"`

	// Settings are the files and directories in home that the agent needs. The last part of each may be a pattern.
	Settings []string `toml:"-"`
	// Memory lists the directories that the agent loads into later conversations. Changes to them are reviewed, even if
	// they lie inside Conversations.
	Memory []string `toml:"-"`
	// Logs are directories with a file for each conversation, about any project. See [LogsAbout].
	Logs []string `toml:"-"`
	// Keys are the files among Settings that may hold a key, as a login does.
	Keys []string `toml:"-"`
	// Markers are real files that tell the agent which project its Conversations belong to.
	Markers []File `toml:"-"`
	// Runs holds the prefixes of those strings in a login that would make the agent run a program.
	Runs []string `toml:"-"`
	// Files are the files that ws gives the agent, such as its hooks for turns.
	Files []File `toml:"-"`
	// Note is shown to the user at each start.
	Note string `toml:"-"`
	// Package is the npm package that installs the agent.
	Package string `toml:"-"`
	// Adapter is the npm package that installs the program of ACP, if Package does not.
	Adapter string `toml:"-"`

	// User is set by For. Its variables include those that the agent's own settings define.
	User User `toml:"-"`
	// foreign lists the databases that the agent uses when it runs outside ws. No task sees them.
	foreign []string
	// fit adapts a built-in preset to one start. It may be nil.
	fit func(p *Preset, s Start) error
}

// Start says how and where an agent is being started.
type Start struct {
	Argv []string
	Dir  string // the agent's working directory
	Top  string // the top of the git repository; "" if there is none
}

// For returns the preset fitted to the user's own settings and to one start. The result's Command is the whole command
// line to run.
func (p Preset) For(u User, s Start) (Preset, error) {
	p.User, p.Command = u, slices.Clone(s.Argv)
	if p.fit == nil {
		return p, nil
	}
	err := p.fit(&p, s)
	return p, err
}

// File is a file that ws writes for the agent. A preset's Files lie in /run/ws or in a private directory.
type File struct{ Path, Content string }

// with returns the preset as the user's [agent.NAME] section changes it: the user's command replaces the preset's, and
// the user's lists add to the preset's.
func (p Preset) with(user Preset) Preset {
	if len(user.Command) > 0 {
		if len(p.ACP) > 0 && p.ACP[0] == p.Command[0] { // the same program serves editors
			p.ACP = slices.Concat(user.Command, p.ACP[1:])
		}
		p.Command = user.Command
		p.Note = "" // the note is about the flags of the replaced command
	}
	if len(user.ACP) > 0 {
		p.ACP, p.Adapter = user.ACP, ""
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

// All returns every preset by name: the built-in presets, changed and extended by the user's sections.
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

// Names returns the names of the presets that All returns, sorted.
func Names(users map[string]Preset) []string { return slices.Sorted(maps.Keys(All(users))) }

// User holds the home directory and the environment with which a preset's paths and hosts are expanded.
type User struct {
	Home   string
	Getenv func(string) string
}

// Expand fills in $NAME, ${NAME} and ${NAME:-DEFAULT} in text.
func (u User) Expand(text string) string {
	return os.Expand(text, func(inside string) string {
		if inside == "$" {
			return inside
		}
		name, fallback, _ := strings.Cut(inside, ":-")
		return cmp.Or(u.Getenv(name), fallback)
	})
}

// Paths expands the variables and a leading ~ in each path, and leaves out the results that are not absolute.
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

// Everywhere returns the result of Paths together with the default places, where the paths would be if no variable were
// set. The result is sorted.
func (u User) Everywhere(list ...string) []string {
	plain := User{Home: u.Home, Getenv: func(string) string { return "" }}
	paths := u.Paths(list...)
	for _, path := range list {
		if strings.Contains(path, "$") {
			paths = append(paths, plain.Paths(path)...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Logins returns the files in which any agent, built in or among users, keeps credentials.
func (u User) Logins(users map[string]Preset) (paths []string) {
	for _, preset := range All(users) {
		paths = append(paths, u.Credentials(preset)...)
	}
	slices.Sort(paths)
	return paths
}

// Credentials returns the files in which one agent keeps credentials. Databases count, because they can hold accounts.
func (u User) Credentials(p Preset) []string {
	paths := u.Everywhere(p.Login...)
	for _, database := range u.Everywhere(slices.Concat(p.Databases, p.foreign)...) {
		paths = append(paths, database, database+"-wal")
	}
	return paths
}
