// Package doctor reports which features of ws work on this machine and in this project, for "ws doctor". Part of the
// report comes from a self-test, which runs real sandboxes over a made-up home and project, and checks that their tasks
// can't get out.
package doctor

import (
	"context"
	"errors"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/pasta"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/journal"
)

// Diagnosis is the result of one of the doctor's checks. workspace.Diagnosis explains the fields.
type Diagnosis struct {
	Name     string
	OK       bool
	Detail   string
	Optional bool
	Remedy   string
}

// topic describes a check: all of a Diagnosis that is known before the check has run.
type topic struct {
	name     string
	good     string // the detail if all is well
	remedy   string
	optional bool
}

type report []Diagnosis

// add records the result of a check. problem is nil if the check passed.
func (r *report) add(t topic, problem error) {
	d := Diagnosis{Name: t.name, OK: true, Detail: t.good, Optional: t.optional}
	if problem != nil {
		d.OK = false
		d.Detail = problem.Error()
		d.Remedy = t.remedy
	}
	*r = append(*r, d)
}

// unless returns problem as an error, or nil if ok is true.
func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

// Examine checks the machine and the project, and returns every result. It changes nothing in the project.
func Examine(ctx context.Context, p *project.Project) []Diagnosis {
	var r report
	_, err := p.Config()
	r.add(topic{name: "configuration", good: "no errors", remedy: "correct that line"}, err)

	_, err = p.Store.AuditVerify(ctx, journal.End{})
	r.add(topic{name: "journal", good: "intact", remedy: "ws audit repair"}, err)

	_, err = p.Repo().Git().Program()
	r.add(topic{
		name:     "git",
		good:     "found",
		remedy:   "install git; only projects with a repository need it",
		optional: p.Repo().Top == "",
	}, err)

	_, err = pasta.Find(p.Getenv("PATH"))
	r.add(topic{
		name:     "pasta",
		good:     "found",
		remedy:   "install passt, and let this user open /dev/net/tun; until then --net private goes through a proxy",
		optional: true,
	}, err)

	r.addSockets()
	r.add(topic{
		name:     "ownership",
		good:     "nothing in the project stops an overlay",
		remedy:   "chown them to your own user and group, or use --backend copy",
		optional: true,
	}, findForeign(ctx, p))

	dir := p.Store.SelfTestDir()
	defer fsx.RemoveAll(fsx.Disk, dir)
	test, err := newSelfTest(p, dir, &r)
	r.add(topic{name: "state", good: p.Store.State, remedy: "make it writable and give it space, or set WS_HOME"}, err)
	if err == nil {
		test.run(ctx)
	}
	return r
}

func (r *report) addSockets() {
	const abstractGap = "tasks on the host's network can reach the host's abstract Unix sockets, " +
		"and signal their own process group"
	_, abstract, named := native.Landlock()
	r.add(topic{
		name:     "abstract sockets",
		good:     "blocked by Landlock",
		remedy:   "use --net none or allowlist, or Linux 6.12 or later with Landlock enabled",
		optional: true,
	}, unless(abstract, abstractGap))
	r.add(topic{
		name:     "named sockets",
		good:     "blocked by Landlock in the agent and untrusted profiles",
		remedy:   "a later kernel adds this",
		optional: true,
	}, unless(named, "only the sockets that exist when a task starts are covered"))
}

// findForeign searches the project, for up to three seconds, for files that an overlay can't copy up.
func findForeign(ctx context.Context, p *project.Project) error {
	var found []string
	deadline := time.Now().Add(3 * time.Second)
	usable := p.Store.Usable() == nil
	_ = fsx.Walk(p.Root, func(path string, st fsx.Stat) bool { // what can't be listed can't be written either
		if backend.Foreign(st) {
			found = append(found, p.Abbreviate(path))
			return false
		}
		return usable && ctx.Err() == nil && time.Now().Before(deadline)
	})
	problem := "tasks can't write to what another user or a second group owns: " + text.Some(found, 3)
	return unless(len(found) == 0, problem)
}
