// Package visibility works out, from a policy, what a task is to see: which directories it can write to, which real
// paths are shared with it, and which are hidden from it. A stand-in is a harmless file that is shown in the place of a
// hidden one, such as an .npmrc without its token.
//
// A [View] only describes those files; packages backend and sandbox turn it into mounts. A View covers the files that
// exist when the run starts, and [Later] tells which to hide of those that appear afterwards. The package changes none
// of the user's files.
package visibility

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/net/broker"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
	"golang.org/x/sys/unix"
)

// View says what a task is to see. Every path that a View does not name is the host's, and read-only.
type View struct {
	// These directories are copy-on-write.
	Own       []string // the project, and its git directories
	Cow       []string // the directories that the user added with --cow
	Home, Tmp string   // "" if there is none

	// System means that the rest of the filesystem is copy-on-write too, as with --cow /.
	System bool
	// OnImage means that the rest of the filesystem is an image's, and not the host's.
	OnImage bool

	// Blank means that the task is to see nothing of the real home and /tmp.
	Blank bool
	// Listed means that the task is to see only the entries of the real home that InHome lists.
	Listed bool
	// Reviewed lists the directories whose changes count, even where they lie in a shared directory.
	Reviewed []string
	// StandIns are the files to show in the place of some hidden files.
	StandIns []policy.StandIn

	project *project.Project
	policy  policy.Policy
	hidden  []string // the paths to hide, before any exception for what the user shows
	home    func() policy.Home
	named   []string // the paths among hidden that get no stand-in, whatever they hold
	clones  []string // the git directories of the clones inside the project
}

// Of returns the View that a policy gives. cow lists the directories that the workspace has added with --cow.
func Of(p *project.Project, pol policy.Policy, cow []string) View {
	pol.LacksRepo = p.Repo().Top == ""
	v := View{Own: p.OwnDirs(), System: slices.Contains(cow, "/"), OnImage: pol.Image != "", project: p, policy: pol}
	v.Cow = slices.DeleteFunc(slices.Clone(cow), func(dir string) bool { return dir == "/" })
	v.Blank = pol.Profile == policy.Untrusted || v.OnImage
	v.Home = existing(p.Home)
	v.Tmp = existing(project.Resolve("/tmp"))
	whole := slices.Concat(v.Own, v.Cow, resolved(slices.Concat(pol.Show, pol.Share)))
	v.Listed = pol.ListsHome() && v.Home != "" && !fsx.WithinAny(v.Home, whole)
	v.home = sync.OnceValue(func() policy.Home { return homeOf(p, pol) })
	if v.Listed {
		go v.home() // while the project is searched
	}
	v.named, v.clones = pol.Hidden(p.Root, p.Store.Surveys(), trackedBy(p.Repo()))
	v.hidden = slices.Concat(pol.Stores(p.User()), v.named)
	v.Reviewed = resolved(pol.Preset.User.Paths(pol.Preset.Memory...))
	return v
}

// Clones returns the git directories of the clones inside the project whose credentials the task must not see.
func (v View) Clones() []string { return censoredAmong(v.clones, v.hidden, v.Shown()) }

// censoredAmong returns the git directories that are neither hidden whole nor shown as they are.
func censoredAmong(clones, hidden, shown []string) []string {
	return slices.DeleteFunc(slices.Clone(clones), func(dir string) bool {
		return fsx.WithinAny(dir, hidden) || fsx.WithinAny(dir, shown)
	})
}

func homeOf(p *project.Project, pol policy.Policy) policy.Home {
	spelled := p.Root
	if pwd := p.Getenv("PWD"); filepath.IsAbs(pwd) && fsx.Within(project.Resolve(pwd), p.Root) {
		spelled = pwd // a task keeps the user's spelling
	}
	return pol.Home(p.User(), spelled)
}

// InHome returns the entries of home that the task sees if v.Listed is set. No entry is beneath another.
func (v View) InHome() []string { return policy.Except(v.home().Shown, nil) }

// unlisted returns the present entries of home that v.Listed keeps from the task. shown lists more paths that the task
// sees.
func (v View) unlisted(shown []string) []string {
	if !v.Listed {
		return nil
	}
	return policy.Except([]string{v.Home}, slices.Concat(shown, v.home().Shown))
}

func existing(dir string) string {
	if dir == "" || !fsx.Probe(dir).IsDir() {
		return ""
	}
	return dir
}

// trackedBy returns a function that reports whether git tracks a path. The index is read on the first call.
func trackedBy(repo gitrepo.Repo) func(path string) bool {
	index := sync.OnceValue(func() index.Index {
		index, _ := repo.Index() // if the index can't be read, nothing counts as tracked
		return index
	})
	return func(path string) bool {
		return repo.Top != "" && len(index().Lookup(path[len(repo.Top)+1:])) > 0
	}
}

// WithStandIns returns v with its StandIns set. They are the given logins of an agent, and copies without the
// credentials of the files that mix settings with credentials.
func (v View) WithStandIns(brokered []broker.Credential, logins []policy.StandIn) View {
	var all []policy.StandIn
	if !v.Blank {
		all = slices.DeleteFunc(policy.StandIns(v.project.User(), brokered), func(s policy.StandIn) bool {
			return !slices.Contains(v.hidden, s.Path)
		})
	}
	if v.Listed {
		all = append(all, v.home().StandIns(v.project.Root, brokered)...)
	}
	// The user has asked to see these paths as they are, or not at all. The project's files are not settings.
	settled := slices.Concat(v.named, v.Shown(), resolved(v.policy.Share), v.Own)
	if slices.Contains(v.Own, v.Home) {
		settled = slices.DeleteFunc(settled, func(path string) bool { return path == v.Home })
	}
	all = slices.DeleteFunc(all, func(s policy.StandIn) bool { return fsx.WithinAny(s.Path, settled) })
	v.StandIns = slices.Concat(logins, all)
	return v
}

// Uncover keeps the view's empty home from lying over a directory of an image, as it would when both homes are /root.
// The directories that the user shows in home stay writable.
func (v *View) Uncover(dir string) {
	if v.Home == "" || !fsx.Within(dir, v.Home) {
		return
	}
	for _, path := range v.Shown() {
		if fsx.Beneath(path, v.Home) && fsx.Probe(path).IsDir() {
			v.Cow = append(v.Cow, path)
		}
	}
	v.Home = ""
}

// Blanks reports whether a path is in a home or a /tmp that starts empty.
func (v View) Blanks(path string) bool {
	return v.Blank && (v.Home != "" && fsx.Beneath(path, v.Home) || v.Tmp != "" && fsx.Beneath(path, v.Tmp))
}

// ShowsReal reports whether a path is in the project, or in something else that the user has asked the task to see.
func (v View) ShowsReal(path string) bool {
	return fsx.WithinAny(path, slices.Concat(v.Own, v.Cow, v.Shown(), resolved(v.policy.Share)))
}

// HidesByPolicy reports whether the profile or the user hides a path, and not only a home that starts empty.
func (v View) HidesByPolicy(path string) bool { return fsx.WithinAny(path, v.hidden) }

// HasHoles reports whether the user has asked to see something that would be hidden.
func (v View) HasHoles() bool { return len(v.policy.Show) > 0 }

// Shown returns the paths that the user has asked to see.
func (v View) Shown() []string { return resolved(v.policy.Show) }

// Shared returns the real paths that are passed through, so that the task's writes there take effect at once.
func (v View) Shared() (paths []string, _ error) {
	p := v.project
	for _, path := range slices.Concat(v.policy.Share, v.policy.Conversations) {
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, fault.New(fault.Usage, "--share: %w", err).
				Next("create it first, or leave it out of --share and of the configuration's sandbox.share")
		}
		if resolved == "/" || resolved == p.Root || fsx.WithinAny(resolved, []string{p.Store.State, "/proc"}) {
			return nil, fault.New(fault.Usage, "%s can't be shared: that would be no sandbox at all", text.Path(path)).
				Next("share only what the task needs")
		}
		paths = append(paths, resolved)
	}
	if v.policy.Profile == policy.Trusted {
		paths = append(paths, v.agentSockets()...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// agentSockets returns the sockets of the user's ssh and gpg agents.
func (v View) agentSockets() (sockets []string) {
	const gpgAgent = "/S.gpg-agent"
	runtime := "/run/user/" + strconv.Itoa(os.Getuid())
	candidates := []string{
		v.project.Getenv("SSH_AUTH_SOCK"),
		runtime + "/gnupg" + gpgAgent,
		v.project.Home + "/.gnupg" + gpgAgent,
	}
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			continue
		}
		resolved := project.Resolve(path)
		if fsx.Probe(resolved).Type() == unix.S_IFSOCK {
			sockets = append(sockets, resolved)
		}
	}
	return sockets
}

// Hidden returns the paths to take out of the task's sight, including ws's state directory. shared is the result of
// Shared, and also lists more paths to hide.
func (v View) Hidden(shared, also []string) []string {
	shown := slices.Concat(shared, v.Own, v.Cow, resolved(v.policy.Show))
	hidden := slices.Concat(policy.Except(slices.Concat(v.hidden, also), shown), v.unlisted(shown))
	for _, standIn := range v.StandIns {
		hidden = append(hidden, standIn.Path)
	}
	return append(policy.Except(hidden, nil), v.project.Store.State)
}

// Concealed returns a function that reports whether a path is hidden from the task. The content of such a path must not
// reach the task by any other route either, such as a diff.
func (v View) Concealed() func(path string) bool {
	hidden := policy.Except(v.hidden, v.policy.Show)
	outside := sync.OnceValue(func() []string {
		paths := v.unlisted(slices.Concat(v.Own, v.Cow))
		for _, standIn := range v.WithStandIns(nil, nil).StandIns {
			paths = append(paths, standIn.Path)
		}
		return paths
	})
	return func(path string) bool {
		return fsx.WithinAny(path, hidden) || !fsx.WithinAny(path, v.Own) && (v.Blank || fsx.WithinAny(path, outside()))
	}
}

// Withheld returns a function that reports whether a path of the project must not leave this machine. That is so if the
// path is concealed, or would be if a real file were there. tracked reports whether the workspace's index has a path.
func (v View) Withheld(tracked func(path string) bool) func(path string, isDir bool) bool {
	concealed, shown := v.Concealed(), v.Shown()
	return func(path string, isDir bool) bool {
		return concealed(path) ||
			!fsx.WithinAny(path, shown) && v.policy.HidesByName(v.project.Root, path, isDir, tracked)
	}
}

func resolved(paths []string) (real []string) {
	for _, path := range paths {
		real = append(real, project.Resolve(path))
	}
	return real
}

// Surroundings returns a string that changes whenever the policy would hide or show something else outside the project.
// A warm sandbox compares it to know that its view still fits.
func Surroundings(p *project.Project, pol policy.Policy) string {
	user := p.User()
	all := fmt.Sprintf("%q", [][]string{pol.Stores(user), pol.HiddenByPath(), p.OwnDirs()})
	if pol.ListsHome() && p.Home != "" {
		home := homeOf(p, pol)
		all += fmt.Sprintf("%q", home.Shown)
		for _, st := range fsx.ProbeAll(home.Shown) {
			if !st.IsDir() { // a sandbox has a copy of such a file
				all += fmt.Sprint(" ", st.Ctime)
			}
		}
	}
	return all + fmt.Sprint(policy.StandIns(user, nil))
}
