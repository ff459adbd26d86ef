package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/net/egress"
	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/policy/agent"
)

// The values of the settings that have a fixed list.
const (
	// The profiles, from the loosest to the tightest.
	Trusted   = "trusted"
	Standard  = "standard"
	Agent     = "agent"
	Untrusted = "untrusted"
	// Auto is not a profile, but a request to choose the profile by reading the command.
	Auto = "auto"

	// The networks, from the loosest to the tightest.
	NetHost      = "host"
	NetPrivate   = "private"
	NetAllowlist = "allowlist"
	NetNone      = "none"

	// The runtimes, from the loosest to the tightest.
	Native = "native"
	GVisor = "gvisor"
	// NoImage, as the image, asks for the host's own root, whatever the configuration says.
	NoImage = "none"
	// RealPath, as At, asks for the project to be only at its real path, whatever the image's WORKDIR is.
	RealPath = "none"

	// The events that --kill-on can stop a task at.
	KillOnHost = "blocked-host"
	KillOnPath = "protected-path"
)

// The choices for each setting. Profiles, Nets and Runtimes go from the loosest to the tightest.
var (
	Profiles     = []string{Trusted, Standard, Agent, Untrusted}
	Nets         = []string{NetHost, NetPrivate, NetAllowlist, NetNone}
	Runtimes     = []string{Native, GVisor}
	Backends     = []string{"auto", "overlay", "snapshot", "copy"}
	KillTriggers = []string{KillOnHost, KillOnPath}
)

// IsOpen reports whether a network lets a task reach any host. Such a network has no credential broker.
func IsOpen(net string) bool { return net == NetHost || net == NetPrivate }

// Settings are the sandbox's options from one source: a profile, a configuration file or the flags. docs/cli.md
// explains them. A zero field is not set.
type Settings struct {
	Profile, Net, Backend, Agent           string
	Runtime, Image, At                     string
	HighRiskRuntime                        string // the runtime for a command that Auto finds high risk
	AllowHost, Hide, Show, Share, Cow, Env []string
	KillOn, Secret                         []string
	Timeout                                time.Duration
	Memory, Disk                           int64
	Pids                                   int
	CPUs                                   float64
}

// Policy is what one run may do: the Settings of all sources, combined. Here a zero limit means no limit.
type Policy struct {
	Settings
	// Skipped lists the keys of the project's file that had no effect, because the user has not trusted the file.
	Skipped []string
	// Publish lists the ports to publish. It is not in Settings, because no file can ask for it, and because commands
	// that share a sandbox each have their own ports.
	Publish []publish.Port
	// Preset describes the agent that Settings.Agent names, fitted to this run.
	Preset agent.Preset
	// UsersShow is Show without the logins that the agent's preset adds to it.
	UsersShow []string
	// Conversations are the real paths of the agent's conversations, which the task writes to directly. No file or flag
	// sets them.
	Conversations []string
	// LacksRepo means that the project is in no git repository. The caller sets it before asking what is hidden.
	LacksRepo bool
	// OtherAgents are the presets in the user's file. Their logins are hidden, like those of the built-in presets.
	OtherAgents map[string]agent.Preset
}

// Strict reports whether the profile is meant for commands that are not trusted: Agent or Untrusted.
func (p Policy) Strict() bool { return p.Profile == Agent || p.Profile == Untrusted }

// Bindings returns the entries of Secret, parsed. The settings must have been checked, as Load and Resolve do.
func (s Settings) Bindings() (bindings []broker.Binding) {
	for _, spec := range s.Secret {
		binding, _ := broker.Parse(spec) // it was checked
		bindings = append(bindings, binding)
	}
	return bindings
}

// defaults returns the settings that a profile starts with.
func defaults(profile string) Settings {
	switch profile {
	case Agent:
		return Settings{
			Profile:   profile,
			Net:       NetAllowlist,
			AllowHost: egress.Presets(),
			Timeout:   10 * time.Minute,
			Memory:    4 << 30,
			Pids:      2048,
			Disk:      20 << 30,
		}
	case Untrusted:
		return Settings{
			Profile: profile,
			Net:     NetNone,
			Timeout: 2 * time.Minute,
			Memory:  1 << 30,
			Pids:    256,
			CPUs:    2,
			Disk:    1 << 30,
		}
	}
	return Settings{Profile: profile, Net: NetHost}
}

// Config holds both configuration files for one project, and what is needed to interpret them.
type Config struct {
	User, Project File
	// Trusted means that the user has trusted the project's file with its present content.
	Trusted bool
	// Home is the user's home directory, and Root is the project's root.
	Home, Root string
	// Getenv reads the user's environment.
	Getenv func(string) string
}

// Request is what one run asks for.
type Request struct {
	Flags Settings
	// Dir is the directory that relative paths in Flags start from.
	Dir string
	// Floor is the loosest profile that the configuration files may choose. Flags may choose a looser profile.
	Floor string
	// Lasting drops the profile's default time limit. A limit from a file or a flag still applies.
	Lasting bool
	// Assess returns the profile that Auto stands for.
	Assess func() string
	// Agent says how the agent that Flags.Agent names is being started.
	Agent agent.Start
}

// tighter returns whichever of a and b comes later in order, or the first of order if neither is in it.
func tighter(order []string, a, b string) string {
	return order[max(slices.Index(order, a), slices.Index(order, b), 0)]
}

// Resolve returns the policy for a run. It combines the profile, the user's file, the project's file and the flags, in
// that order: later values replace earlier ones, and lists add up.
func (c Config) Resolve(r Request) (p Policy, _ error) {
	if err := r.Flags.validate(); err != nil {
		return p, fault.New(fault.Usage, "%w", err).Next("ws try --help lists the values")
	}
	user := c.User.Sandbox.from(c.Home, c.Home)
	project := c.Project.Sandbox.from(c.Root, c.Home)
	flags := r.Flags.from(r.Dir, c.Home)
	isHighRisk := false
	for _, s := range []*Settings{&user, &project, &flags} {
		if s.Profile == Auto {
			s.Profile = r.Assess()
			isHighRisk = s.Profile == Untrusted
		}
	}
	if flags.Agent != "" {
		flags.Profile = cmp.Or(flags.Profile, Agent)
	}
	profile := cmp.Or(user.Profile, Standard)
	wanted := cmp.Or(project.Profile, profile)
	if c.Trusted || tighter(Profiles, profile, wanted) == wanted {
		profile = wanted
	} else {
		p.Skipped = append(p.Skipped, "profile")
	}
	p.Settings = defaults(cmp.Or(flags.Profile, tighter(Profiles, profile, r.Floor)))
	profileNet := p.Net
	if r.Lasting {
		p.Timeout = 0
	}
	p.OtherAgents = c.User.Agents
	p.override(user)
	if c.Trusted {
		p.override(project)
	} else {
		p.tighten(project)
	}
	if p.Profile != profile && p.Strict() {
		// The files were written with a looser profile in mind.
		p.Net = tighter(Nets, p.Net, profileNet)
	}
	if flags.Agent != "" {
		p.UsersShow = slices.Concat(p.Show, flags.Show)
		if err := c.addAgent(&p, flags.Agent, r.Agent); err != nil {
			return p, err
		}
	}
	if len(flags.AllowHost) > 0 || len(flags.Secret) > 0 {
		flags.Net = cmp.Or(flags.Net, NetAllowlist)
		if flags.Net != NetAllowlist {
			name := "--allow-host"
			if len(flags.Secret) > 0 {
				name = "--secret"
			}
			return p, fault.New(fault.Usage, "%s has no meaning with --net %s", name, flags.Net).
				Next("drop one of the two")
		}
	}
	p.override(flags)
	if len(p.Secret) > 0 && IsOpen(p.Net) && flags.Net == "" {
		p.Net = NetAllowlist
	}
	if p.Net == NetAllowlist && len(p.AllowHost) == 0 && len(flags.Secret) == 0 {
		p.AllowHost = egress.Presets()
	}
	for _, binding := range p.Bindings() {
		p.AllowHost = append(p.AllowHost, binding.Host)
	}
	p.Backend = cmp.Or(p.Backend, "auto")
	if isHighRisk && p.Profile == Untrusted && flags.Runtime == "" {
		p.Runtime = tighter(Runtimes, p.Runtime, p.HighRiskRuntime)
	}
	p.Runtime = cmp.Or(p.Runtime, Native)
	if p.Image == NoImage {
		p.Image = ""
	}
	if p.Image == "" && flags.Image == "" && flags.At != "" && flags.At != RealPath {
		return p, fault.New(fault.Usage, "--at has no meaning without an image").Next("name one with --image")
	}
	// From here on Unlimited is zero.
	p.Timeout = max(p.Timeout, 0)
	p.Memory = max(p.Memory, 0)
	p.Disk = max(p.Disk, 0)
	p.Pids = max(p.Pids, 0)
	p.CPUs = max(p.CPUs, 0)
	return p, nil
}

func (s Settings) validate() (err error) {
	choose := func(flag string, choices []string, values ...string) {
		for _, value := range values {
			if bad := OneOf(value, choices); bad != nil && value != "" {
				err = errors.Join(err, fmt.Errorf("--%s: %w", flag, bad))
			}
		}
	}
	choose("profile", append(slices.Clone(Profiles), Auto), s.Profile)
	choose("net", Nets, s.Net)
	choose("backend", Backends, s.Backend)
	choose("runtime", Runtimes, s.Runtime)
	choose("kill-on", KillTriggers, s.KillOn...)
	if bad := checkAt(s.At); bad != nil {
		err = errors.Join(err, fmt.Errorf("--at: %q: %w", s.At, bad))
	}
	if _, bad := egress.ParseRules(s.AllowHost...); bad != nil {
		err = errors.Join(err, fmt.Errorf("--allow-host: %w", bad))
	}
	for _, spec := range s.Secret {
		if _, bad := broker.Parse(spec); bad != nil {
			err = errors.Join(err, fmt.Errorf("--secret: %w", bad))
		}
	}
	for _, glob := range s.Hide {
		if !validGlob(glob) {
			err = errors.Join(err, fmt.Errorf("--hide: %q is not a valid pattern", glob))
		}
	}
	for _, setting := range s.Env {
		if setting == "" || setting[0] == '=' {
			err = errors.Join(err, errors.New("--env: a variable needs a name"))
		}
	}
	return err
}

func checkAt(at string) error {
	if at != "" && at != RealPath && (!filepath.IsAbs(at) || strings.Contains(at, "\x00")) {
		return errors.New("it must be an absolute path, or none")
	}
	return nil
}

// layoutPrefix starts the name of an image that is in a directory.
const layoutPrefix = "oci:"

// ImageFrom returns an image's reference with an absolute path, if it names a directory.
func ImageFrom(reference, dir, home string) string {
	return Settings{Image: reference}.from(dir, home).Image
}

// from returns the settings with absolute paths, given the directory that relative paths start from. Relative patterns
// in Hide stay relative, because they apply to the project.
func (s Settings) from(dir, home string) Settings {
	expand := func(paths []string, relative bool) []string {
		paths = slices.Clone(paths)
		for i, path := range paths {
			if path == "~" || strings.HasPrefix(path, "~/") {
				paths[i] = filepath.Join(home, path[1:])
			} else if !relative && !filepath.IsAbs(path) {
				paths[i] = filepath.Join(dir, path)
			}
		}
		return paths
	}
	s.Hide = expand(s.Hide, true)
	s.Show = expand(s.Show, false)
	s.Share = expand(s.Share, false)
	s.Cow = expand(s.Cow, false)
	if dir, isLayout := strings.CutPrefix(s.Image, layoutPrefix); isLayout {
		s.Image = layoutPrefix + expand([]string{dir}, false)[0]
	}
	return s
}

// override applies settings over the policy: a value that is set replaces the policy's, and lists add up.
func (p *Policy) override(s Settings) {
	p.Net = cmp.Or(s.Net, p.Net)
	p.Backend = cmp.Or(s.Backend, p.Backend)
	p.Runtime = cmp.Or(s.Runtime, p.Runtime)
	p.HighRiskRuntime = cmp.Or(s.HighRiskRuntime, p.HighRiskRuntime)
	p.Image = cmp.Or(s.Image, p.Image)
	p.At = cmp.Or(s.At, p.At)
	p.Timeout = cmp.Or(s.Timeout, p.Timeout)
	p.Memory = cmp.Or(s.Memory, p.Memory)
	p.Disk = cmp.Or(s.Disk, p.Disk)
	p.Pids = cmp.Or(s.Pids, p.Pids)
	p.CPUs = cmp.Or(s.CPUs, p.CPUs)
	p.AllowHost = append(p.AllowHost, s.AllowHost...)
	p.Hide = append(p.Hide, s.Hide...)
	p.Show = append(p.Show, s.Show...)
	p.Share = append(p.Share, s.Share...)
	p.Cow = append(p.Cow, s.Cow...)
	p.Env = append(p.Env, s.Env...)
	p.KillOn = append(p.KillOn, s.KillOn...)
	p.Secret = append(p.Secret, s.Secret...)
}

// tighten applies those settings of an untrusted file that don't loosen the policy, and notes the rest in Skipped.
func (p *Policy) tighten(s Settings) {
	safe := Settings{Backend: s.Backend, KillOn: s.KillOn}
	loosensNet := s.Net != "" && tighter(Nets, p.Net, s.Net) != s.Net
	p.skipIf(loosensNet, "net")
	if !loosensNet {
		safe.Net = s.Net
	}
	unhides := slices.ContainsFunc(s.Hide, func(glob string) bool { return strings.HasPrefix(glob, "!") })
	p.skipIf(unhides, "hide")
	if !unhides {
		safe.Hide = s.Hide
	}
	p.skipIf(s.Runtime == Native && p.Runtime == GVisor, "runtime")
	p.skipIf(s.HighRiskRuntime == Native && p.HighRiskRuntime == GVisor, "high-risk-runtime")
	safe.Runtime = tighter(Runtimes, s.Runtime, p.Runtime)
	safe.HighRiskRuntime = tighter(Runtimes, s.HighRiskRuntime, p.HighRiskRuntime)
	p.skipIf(s.Image != "", "image") // fetching an image uses the user's network and logins
	p.skipIf(s.At != "", "at")       // the project would cover programs of the image
	p.skipIf(len(s.AllowHost) > 0, "allow-host")
	p.skipIf(len(s.Show) > 0, "show")
	p.skipIf(len(s.Share) > 0, "share")
	p.skipIf(len(s.Cow) > 0, "cow")
	p.skipIf(len(s.Env) > 0, "env")
	p.skipIf(len(s.Secret) > 0, "secret")
	safe.Timeout = lower(p, "timeout", s.Timeout, p.Timeout)
	safe.Memory = lower(p, "memory", s.Memory, p.Memory)
	safe.Disk = lower(p, "disk", s.Disk, p.Disk)
	safe.Pids = lower(p, "pids", s.Pids, p.Pids)
	safe.CPUs = lower(p, "cpus", s.CPUs, p.CPUs)
	p.override(safe)
}

// skipIf adds a key to Skipped if its value would loosen the policy.
func (p *Policy) skipIf(loosens bool, key string) {
	if loosens {
		p.Skipped = append(p.Skipped, key)
	}
}

// lower returns the wanted limit. If that would loosen the present limit, it skips the key and returns zero.
func lower[T ~int | ~int64 | ~float64](p *Policy, key string, wanted, now T) T {
	loosens := now > 0 && (wanted < 0 || wanted > now)
	p.skipIf(loosens, key)
	if loosens {
		return 0
	}
	return wanted
}

// Checks returns the checks to run on an occasion: "commit" or "apply".
func (c Config) Checks(on string) []Check {
	checks := slices.Concat(c.User.Checks, c.Project.Checks)
	for i := range checks {
		checks[i].FromProject = i >= len(c.User.Checks)
		dir := c.Home
		if checks[i].FromProject {
			dir = c.Root
		}
		checks[i].Image = ImageFrom(checks[i].Image, dir, c.Home)
	}
	return slices.DeleteFunc(checks, func(check Check) bool { return !slices.Contains(check.On, on) })
}

// Protected reports whether a change to a path, relative to the project, is a blocking finding. Either file can protect
// a path, and .ws.toml is always protected.
func (c Config) Protected(path string) bool {
	return path == ".ws.toml" || Globs(c.User.Protect).Match(path) || Globs(c.Project.Protect).Match(path)
}

// Blocks returns the Rules that either file adds to those that stop an apply.
func (c Config) Blocks() []string { return slices.Concat(c.User.Block, c.Project.Block) }

// Retention returns how long undo data is kept, how large it may grow, and how long the audit trail is kept. A negative
// value means no limit. The project's file counts only if it is trusted.
func (c Config) Retention() (undo time.Duration, size int64, audit time.Duration) {
	project := c.Project
	if !c.Trusted {
		project = File{}
	}
	const day = 24 * time.Hour
	undo = cmp.Or(project.KeepUndo, c.User.KeepUndo, 7*day)
	size = cmp.Or(project.MaxUndo, c.User.MaxUndo, 5<<30)
	audit = cmp.Or(project.KeepAudit, c.User.KeepAudit, 30*day)
	return undo, size, audit
}

// Stricter returns the stricter of two profiles, of which either may be "".
func Stricter(a, b string) string { return tighter(Profiles, a, b) }
