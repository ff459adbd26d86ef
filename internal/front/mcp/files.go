package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/base/partial"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/workspace"
)

// fileInput holds the arguments that all the file tools take.
type fileInput struct {
	targetInput
	Path string `json:"path" jsonschema:"absolute, or relative to the project's root; ~ is home"`
}

type readInput struct {
	fileInput
	StartLine int `json:"start_line,omitempty" jsonschema:"the first line to return, from 1"`
	Lines     int `json:"lines,omitempty" jsonschema:"how many lines to return; default all"`
}

type readOutput struct {
	Content    string `json:"content"`
	Truncated  bool   `json:"truncated" jsonschema:"the middle was left out; read it with start_line and lines"`
	TotalLines int    `json:"total_lines"`

	image  *sdk.ImageContent
	extent string // tells the model which lines it has got, unless it has got all of some text
}

type writeInput struct {
	fileInput
	Content string `json:"content"`
}

type writeOutput struct {
	Step int `json:"step"`
}

func (s *server) addFileTools() {
	addTool(s, "read_file", reads,
		"Read a text file, an image or a directory's listing, as the workspace has it. "+
			"Credentials appear as [masked …], "+
			"so change such a file with edit_file rather than writing it back.",
		s.readFile)
	addTool(s, "write_file", adds, "Create or replace a file in the workspace, with its directories.", s.writeFile)
	addTool(s, "edit_file", adds, "Replace exact pieces of text in a file of the workspace.", s.editFile)
}

// fileCommand runs a script in the sandbox with a path as $1, and returns the script's step.
func (s *server) fileCommand(
	ctx context.Context, c call, tool, script, path string, cmd workspace.Command,
) (int, error) {
	if path == "" {
		return 0, advice("give a path")
	}
	step, err := s.runScript(ctx, c, tool, expandHome+script, []string{asArgument(path)}, cmd)
	if failure, ofScript := errors.AsType[advice](err); ofScript {
		err = failure + "\nThe sandbox hides credentials, and only the project, home and /tmp are writable. " +
			"If you need more, ask the user to restart ws mcp with --show or --cow."
	}
	return step, err
}

// expandHome is the start of a script. It expands a leading ~ in $1 to the home directory that the sandbox has.
const expandHome = `case $1 in "~" | "~/"*) first=$HOME${1#?}; shift; set -- "$first" "$@" ;; esac; `

// asArgument keeps a path from being taken for a flag.
func asArgument(path string) string {
	if path[0] == '/' || path == "~" || strings.HasPrefix(path, "~/") {
		return path
	}
	return "./" + path
}

// runScript runs a tool's script in the project's root, and returns its step.
func (s *server) runScript(
	ctx context.Context, c call, tool, script string, args []string, cmd workspace.Command,
) (int, error) {
	stderr := text.NewExcerpt(1000)
	cmd.Argv = append([]string{"/bin/sh", "-c", script, tool}, args...)
	cmd.Label = append([]string{tool}, args...)
	cmd.NoReview = true
	cmd.Dir = c.Project().Root()
	cmd.Sandbox = s.Sandbox
	cmd.PreferSnapshot = true
	cmd.Stderr = io.MultiWriter(stderr, cmp.Or(cmd.Stderr, io.Discard))
	cmd.MaxTime = 30 * time.Second
	result, err := c.Run(ctx, cmd)
	if err != nil {
		return 0, err
	}
	if result.ExitCode != 0 {
		message, _ := stderr.Take()
		return 0, advice(cmp.Or(strings.TrimSpace(message), result.Problem, result.Explain()))
	}
	return result.Step, nil
}

var catFile = `[ -f "$1" ] || { echo "$1: no such file" >&2; exit 1; }; ` +
	`exec head -c ` + strconv.Itoa(overlay.MaxText+1) + ` "$1"`

var catIfFile = `[ -f "$1" ] || exit 0; ` + catFile

const (
	listDirectory = `[ ! -d "$1" ] || exec ls -Ap "$1/"; `
	largestImage  = 3 << 20 // more is refused by the models' own APIs, once it is in base64
)

// load runs a script on a path, and returns what the script prints.
func (s *server) load(ctx context.Context, c call, tool, path, script string) ([]byte, error) {
	var content bytes.Buffer
	_, err := s.fileCommand(ctx, c, tool, script, path, workspace.Command{Stdout: &content, Quiet: true})
	if err == nil && content.Len() > overlay.MaxText {
		return nil, advice("the file is larger than " + text.Size(overlay.MaxText) + "; use run with head, grep or sed")
	}
	return content.Bytes(), err
}

func (s *server) readFile(ctx context.Context, c call, in readInput) (result readOutput, _ error) {
	key := keyOf(c, in.Path)
	saved := key.lastSaved()
	content, err := s.load(ctx, c, "read_file", in.Path, listDirectory+catFile)
	if err != nil {
		return result, err
	}
	if !overlay.IsText(content) {
		s.noteReading(key, saved, content, len(content))
		return asImage(content)
	}
	out := newOutput(mainBudget + errorBudget)
	first := max(in.StartLine, 1)
	number := 0
	// Masked first, or asking for the lines after a key's header would show its body.
	for line := range strings.Lines(secrets.Mask(string(content))) {
		number++
		beforeEnd := in.Lines <= 0 || number < first+in.Lines
		if number >= first && beforeEnd {
			_, _ = out.kept.Write([]byte(line))
		}
	}
	result.Content, result.Truncated = out.take(true)
	result.TotalLines = number
	shown := len(result.Content)
	result.extent = extentOf(first, in.Lines, number, result.Truncated)
	if first == 1 && !result.Truncated && (in.Lines <= 0 || in.Lines >= number) {
		shown = len(content) // a mask and its credential differ in length
	}
	s.noteReading(key, saved, content, shown)
	return result, nil
}

// extentOf describes a reading of count lines from first, or of all from there if count is not positive.
func extentOf(first, count, total int, truncated bool) string {
	last := total
	if count > 0 && count <= total-first {
		last = first + count - 1
	}
	switch {
	case total == 0:
		return "[it is empty]"
	case first > total:
		return fmt.Sprintf("[it has only %s]", text.Count(total, "line"))
	case truncated:
		return fmt.Sprintf("[lines %d to %d of %d, without the middle; use start_line and lines]", first, last, total)
	case first > 1 || last < total:
		return fmt.Sprintf("[lines %d to %d of %d]", first, last, total)
	}
	return ""
}

func asImage(content []byte) (readOutput, error) {
	kind := http.DetectContentType(content)
	switch {
	case !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind):
		return readOutput{}, advice("the file is binary; use run with a program that understands it")
	case len(content) > largestImage:
		return readOutput{}, advice("the image is larger than " + text.Size(largestImage) + "; " +
			"use run to scale it down")
	}
	return readOutput{image: &sdk.ImageContent{Data: content, MIMEType: kind}}, nil
}

func (s *server) write(ctx context.Context, c call, tool, path, content string) (writeOutput, error) {
	write, cleanUp := partial.Scripts(int64(len(content)), nil)
	step, err := s.fileCommand(ctx, c, tool, write, path, workspace.Command{Stdin: strings.NewReader(content)})
	if err != nil {
		// The script may have been killed. If this fails too, the partial file goes when the sandbox ends.
		_, _ = s.fileCommand(context.WithoutCancel(ctx), c, tool, cleanUp, path, workspace.Command{Quiet: true})
	}
	return writeOutput{step}, err
}

func (s *server) writeFile(ctx context.Context, c call, in writeInput) (writeOutput, error) {
	if err := s.checkNotLossy(ctx, c, in.Path, in.Content); err != nil {
		return writeOutput{}, err
	}
	key := keyOf(c, in.Path)
	saved := key.lastSaved()
	if err := s.checkNotSavedSince(ctx, c, in.Path); err != nil {
		return writeOutput{}, err
	}
	out, err := s.write(ctx, c, "write_file", in.Path, in.Content)
	if err == nil {
		s.noteReading(key, saved, []byte(in.Content), len(in.Content))
	}
	return out, err
}
