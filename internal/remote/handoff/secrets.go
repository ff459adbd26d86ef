package handoff

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// A review finds the credentials that a change adds to a file. A push sends more than the added lines: whole files,
// their bases, and git's objects. This file searches those for credentials too.

// CheckSecrets fails if any of the steps written so far holds a credential.
func (d *Departure) CheckSecrets() error {
	if len(d.Secrets) == 0 {
		return nil
	}
	var found []string
	for _, f := range d.Secrets {
		found = append(found, f.String())
	}
	return fault.New(fault.Blocked, "nothing was pushed: %s", text.Some(slices.Compact(found), 5)).
		Next("every step is carried, so rewind to before that; or if it may leave, use --allow secret")
}

func (d *Departure) found(name, message string) {
	d.Secrets = append(d.Secrets, review.Finding{Rule: "secret", Path: name, Message: message, Blocking: true})
}

// inspectFiles adds to d.Secrets the credentials that some changes add.
func (d *Departure) inspectFiles(ctx context.Context, files []overlay.Entry) {
	r := review.Of(plan.Recorded(files, d.Options))
	r.Inspect(ctx, review.Rules{Commit: true, Blocking: []string{"secret"}})
	for _, f := range r.Findings {
		if f.Blocking {
			d.Secrets = append(d.Secrets, f)
		}
	}
}

// unshared returns the credentials in content, except those that are marked as allowed, and those that are already in
// one of commits.
func (d *Departure) unshared(ctx context.Context, content string, commits []string) []secrets.Match {
	return slices.DeleteFunc(secrets.Find(content), func(m secrets.Match) bool {
		lineStart := strings.LastIndexByte(content[:m.Start], '\n') + 1
		line, _, _ := strings.Cut(content[lineStart:], "\n")
		return strings.Contains(line, secrets.Allow) || carry.Mentions(ctx, d.repo, commits, content[m.Start:m.End])
	})
}

// mayCarryBase reports whether a base's content is free of credentials that only this checkout has. If the new version
// still has such a credential, that is added to d.Secrets.
func (d *Departure) mayCarryBase(ctx context.Context, e overlay.Entry, base string) bool {
	matches := d.unshared(ctx, base, strings.Fields(d.Base))
	for _, m := range matches {
		if now, _, _ := e.After.Text(); strings.Contains(string(now), base[m.Start:m.End]) {
			d.found(d.name(e.Path), m.Kind+", which was there before and is not committed")
		}
	}
	return len(matches) == 0
}

// inspectObjects adds to d.Secrets the credentials and the hidden files that are in the task's commits or in its index.
func (d *Departure) inspectObjects(ctx context.Context, packer *carry.Packer, git carry.Carried) error {
	var names []string
	for _, staged := range git.Staged {
		if len(staged.To) > 0 {
			names = append(names, staged.Name)
		}
	}
	err := packer.Each(ctx, func(object, name string, content []byte) {
		names = append(names, name)
		if matches := d.unshared(ctx, string(content), d.needs); len(matches) > 0 {
			d.tainted[object] = true
			d.found(name, fmt.Sprintf("%s, in git's object %.10s", matches[0].Kind, object))
		}
	})
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		path := d.repo.Top + "/" + name
		if name != "" && fsx.Beneath(path, d.Options.Root) && d.withheld(path, false) {
			d.found(name, "it is hidden, but the task has staged or committed it")
		}
	}
	return err
}
