//go:build linux

package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/egress"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// mode is a way to build a sandbox. Each is the fallback of the one before.
type mode int

const (
	overlaid   mode = iota
	copied          // the project is a copy; home and /tmp are still overlays
	noOverlays      // and home is read-only
	noNamespaces
)

func (m mode) backend() string {
	if m == overlaid {
		return "overlay"
	}
	return "copy"
}

func (t *task) launchOptions(m mode) sandbox.Options {
	namespaces := m != noNamespaces
	return sandbox.Options{Namespaces: namespaces, OwnNetwork: namespaces && t.policy.Net != policy.NetHost, Foreground: t.cmd.Foreground}
}

// preLaunch lets init boot while the journal is read. If it fails, so will the real launch.
func (t *task) preLaunch() {
	t.launched = t.launchOptions(overlaid)
	t.launching.Go(func() { t.box, _ = sandbox.Launch(t.launched) })
}

func (t *task) holdLock() (err error) {
	if err := fsx.MkdirAll(fsx.Disk, t.live()); err != nil {
		return err
	}
	if t.lock, err = fsx.OpenLock(t.live() + "/lock"); err != nil {
		return err
	}
	return t.lock.Share()
}

func (t *task) settingsHash() string {
	s := t.policy.Settings
	s.Timeout, s.Env = 0, nil // these are each command's own
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", s))
	return hex.EncodeToString(sum[:8])
}

// start sets up a sandbox and records the run. It holds the project's lock
// throughout, so no apply can fall between the start time and the view.
func (t *task) start(l *ledger, h *head) error {
	p := t.project
	// A task that built on a torn file would seal the damage in, with a hash that fits.
	now := p.boot()
	if h != nil && h.Boot.differs(now) {
		if err := p.store.Verify(h.Stack); err != nil {
			return err
		}
	}
	stack, err := p.store.Tidy(h.stack())
	if err != nil {
		return err
	}
	next := h.with(stack)
	if next.Boot = now; h == nil {
		next.Since = l.next()
	}
	for _, path := range t.policy.Cow {
		if path, err = directory(path); err != nil {
			return fmt.Errorf("--cow: %w", err)
		} else if !slices.Contains(next.Cow, text.Raw(path)) {
			next.Cow = append(slices.Clip(next.Cow), text.Raw(path))
		}
	}
	next.Run = &run{command: t.record, ID: overlay.NewID(), Start: t.record.Started.UnixNano(), Home: text.Raw(p.home),
		Settings: t.settingsHash(), Forward: egress.Forwards(t.rules), Quiet: t.cmd.Quiet}
	if l.latest.After(t.record.Started) {
		next.Run.Start = time.Now().UnixNano() // we may have waited for an apply
	}
	t.head = next
	if err := t.holdLock(); err != nil {
		return err
	}
	if err := t.setUp(); err != nil {
		return errors.Join(err, fsx.RemoveAll(fsx.Disk, t.live()+"/run"))
	}
	return l.record(typeRun, event{Workspace: t.name, Head: next, Detail: t.describePolicy()})
}

// setUp tries each mode in turn, from the best that can work here.
func (t *task) setUp() error {
	mounts := mountPoints()
	m, why := t.firstMode(mounts)
	for {
		if m != overlaid && t.policy.Backend == "overlay" {
			return fault.New(fault.Failed, "an overlay can't be used: %s", why).Next("use --backend copy, or see ws doctor")
		}
		gaps, err := t.attempt(m, mounts)
		refused, retry := errors.AsType[*sandbox.MountError](err)
		if err == nil {
			return t.disclose(m, why, gaps)
		} else if !retry || m == noNamespaces {
			return err
		}
		t.dropBox()
		if err := fsx.RemoveAll(fsx.Disk, t.live()+"/run"); err != nil {
			return err
		}
		if m, why = m+1, refused.Cause; !slices.ContainsFunc(t.head.Run.Roots, func(r root) bool { return string(r.Path) == refused.Path }) {
			m = noNamespaces
		}
	}
}

func (t *task) attempt(m mode, mounts []string) (gaps sandbox.Gaps, err error) {
	r := t.head.Run
	r.Mode, r.Roots = m, nil
	if m == noNamespaces && t.policy.Net == policy.NetAllowlist {
		return gaps, fault.New(fault.Failed, "a network allowlist needs user namespaces, which this machine refuses").Next("use --net none, or see ws doctor")
	}
	spec, err := t.layOut(m, mounts)
	if err != nil {
		return gaps, err
	}
	t.launching.Wait()
	if options := t.launchOptions(m); t.box == nil || options != t.launched {
		t.dropBox()
		t.launched = options
		if t.box, err = sandbox.Launch(options); errors.As(err, new(unix.Errno)) && options.Namespaces {
			return gaps, &sandbox.MountError{Cause: "the kernel refused a user namespace: " + err.Error()}
		} else if err != nil {
			return gaps, err
		}
	}
	settled := r.Start
	scanner := t.scanner(t.head)
	scanner.Progress = t.project.progress("copying the project")
	for _, root := range scanner.Roots {
		if root.Copied {
			if err := scanner.Copy(root); err != nil {
				return gaps, err
			}
			settled = time.Now().UnixNano()
		}
	}
	meanwhile := func() {
		t.tidying.Go(t.removeRetired)
		_, _ = json.Marshal(event{Head: t.head}) // the first encoding of a type is slow
	}
	if gaps, err = t.box.Setup(spec, t.live()+"/run/control", t.lock.Fd, meanwhile); err == nil {
		waitForTick(settled)
	}
	return gaps, err
}

// waitForTick returns once any file that changes gets a ctime after instant.
// The clock that stamps files lags by up to a scheduler tick.
func waitForTick(instant int64) {
	pause := unix.NsecToTimespec(100_000)
	for now := (unix.Timespec{}); unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) == nil; _ = unix.Nanosleep(&pause, nil) {
		if lag := instant - now.Nano(); lag < 0 || lag > int64(time.Second) { // or the clock was set back
			return
		}
	}
}

// disclose tells the user how this sandbox falls short, or refuses it.
func (t *task) disclose(m mode, why string, gaps sandbox.Gaps) error {
	p := t.project
	if gaps.AbstractSockets || gaps.NamedSockets {
		kind := map[bool]string{true: "Unix", false: "abstract Unix"}[gaps.NamedSockets]
		if t.policy.Strict() {
			return fault.New(fault.Failed, "this kernel can't keep the host's %s sockets from the task, as the %s profile requires", kind, t.policy.Profile).
				Next("see ws doctor")
		}
		p.warnOnce("sockets", "this kernel can't keep the host's "+kind+" sockets from tasks; see ws doctor")
	}
	if gaps.Rename {
		p.notify("renaming a directory that already exists will fail in this run (EXDEV); --backend copy avoids that")
	}
	if m == noNamespaces && t.policy.Strict() {
		return fault.New(fault.Failed, "the %s profile needs user namespaces: %s", t.policy.Profile, why).Next("ws doctor says how to allow them")
	}
	weaker := map[mode]string{
		noOverlays:   "; home is read-only",
		noNamespaces: "; the task runs at another path, home is read-only, other processes are visible, and modes, times and attributes of real files are not protected",
	}[m]
	if why != "" {
		p.notify("using the copy backend: " + why + weaker)
	}
	return nil
}

func (p *Project) warnOnce(topic, message string) {
	if marker := p.state + "/warned-" + topic; !fsx.Probe(marker).Exists() && p.options.Notify != nil {
		p.notify(message)
		_ = fsx.WriteFile(fsx.Disk, marker, nil, false) // at worst it is said again
	}
}

// describePolicy is for the audit trail. It has the names of variables, never their values.
func (t *task) describePolicy() string {
	s := t.policy
	parts := []string{"net=" + s.Net}
	names := slices.Clone(s.Env)
	for i := range names {
		names[i], _, _ = strings.Cut(names[i], "=")
	}
	for i, list := range [][]string{s.AllowHost, s.Hide, s.Show, s.Share, s.Cow, names, s.KillOn} {
		if len(list) > 0 {
			parts = append(parts, []string{"allow-host", "hide", "show", "share", "cow", "env", "kill-on"}[i]+"="+text.Line(strings.Join(list, ",")))
		}
	}
	for i, limit := range []string{s.Timeout.String(), text.Size(s.Memory), text.Size(s.Disk), fmt.Sprint(s.Pids), fmt.Sprint(s.CPUs)} {
		if !slices.Contains([]string{"0", "0s", "0 B"}, limit) {
			parts = append(parts, []string{"timeout", "memory", "disk", "pids", "cpus"}[i]+"="+strings.ReplaceAll(limit, " ", ""))
		}
	}
	return strings.Join(parts, " ")
}
