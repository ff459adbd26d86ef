package handoff

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/overlay"
)

func writeGit(w artifact.Writer, git carry.Carried) error {
	err := w.Add(artifact.Record{Kind: artifact.Git})
	add := func(kind artifact.Kind, moves ...carry.Move) {
		for _, m := range moves {
			r := artifact.Record{
				Kind: kind,
				Name: text.Raw(m.Name),
				From: text.Convert[text.Raw](m.From),
				To:   text.Convert[text.Raw](m.To),
			}
			err = cmp.Or(err, w.Add(r))
		}
	}
	if git.Head.To != nil {
		add(artifact.Head, git.Head)
	}
	add(artifact.Ref, git.Refs...)
	add(artifact.Staged, git.Staged...)
	return err
}

// writePack writes a pack of the git objects that the state needs. It leaves out the objects of earlier steps, and
// those of the commits in d.needs, which the receiver must have.
func (d *Departure) writePack(
	ctx context.Context, w artifact.Writer, state []overlay.Entry, git carry.Carried,
) error {
	packer, err := d.searchedPack(ctx, state, git)
	if packer == nil {
		return err
	}
	defer packer.Close()
	tips, _ := git.Objects()
	d.sent = append(d.sent, tips...)
	return d.copyPack(ctx, w, packer)
}

// searchedPack returns the packer for writePack, once the pack has been searched for credentials. It returns nil if no
// object is needed. The caller closes the packer.
func (d *Departure) searchedPack(ctx context.Context, state []overlay.Entry, git carry.Carried) (*carry.Packer, error) {
	tips, starts := git.Objects()
	anchor := d.Base
	if moved := gitmerge.MovedHEAD(d.repo, state); moved != nil {
		anchor = gitmerge.HEADOf(moved.Before).Commit
	}
	if anchor != "" {
		starts = append(starts, anchor)
		d.need(anchor)
	}
	if len(tips) == 0 {
		return nil, nil
	}
	packer, err := carry.NewPacker(ctx, d.repo, state, tips, slices.Concat(starts, d.needs, d.sent))
	if err != nil {
		return nil, err
	}
	err = d.needBoundary(ctx, packer)
	if err == nil {
		err = d.inspectObjects(ctx, packer, git)
	}
	if err != nil {
		packer.Close()
		return nil, err
	}
	return packer, nil
}

// needBoundary adds to d.needs the user's commits that a pack builds on.
func (d *Departure) needBoundary(ctx context.Context, packer *carry.Packer) error {
	boundary, err := packer.Boundary(ctx)
	if err != nil {
		return err
	}
	// The workspace's own commits are not in the real repository, and an earlier step has them.
	own, err := carry.Missing(ctx, d.repo, boundary)
	for _, commit := range boundary {
		if !slices.Contains(own, commit) {
			d.need(commit)
		}
	}
	return err
}

// copyPack writes a pack with its record. The pack goes through a file, since the record must give the size first.
func (d *Departure) copyPack(ctx context.Context, w artifact.Writer, packer *carry.Packer) error {
	pack, err := os.Create(d.Builder.Dir + "/pack")
	if err != nil {
		return err
	}
	defer pack.Close()
	if err := packer.Write(ctx, pack); err != nil {
		return err
	}
	size, err := pack.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, w.Add(artifact.Record{Kind: artifact.Pack, Size: size})); err != nil {
		return err
	}
	_, err = io.Copy(w, io.NewSectionReader(pack, 0, size))
	return err
}

func (d *Departure) need(commit string) {
	if !slices.Contains(d.needs, commit) && !slices.Contains(d.sent, commit) {
		d.needs = append(d.needs, commit)
	}
}
