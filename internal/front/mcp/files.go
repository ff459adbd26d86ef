//go:build linux

package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/secrets"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/workspace"
)

// File is the argument of the file tools.
type File struct {
	Target
	Path string `json:"path" jsonschema:"absolute, or relative to the project's root"`
}

type readInput struct {
	File
	StartLine int `json:"start_line,omitempty" jsonschema:"the first line to return, from 1"`
	Lines     int `json:"lines,omitempty" jsonschema:"how many lines to return; default all"`
}

type readOutput struct {
	Content   string `json:"content"`
	Truncated bool   `json:"truncated" jsonschema:"the middle was left out; read it with start_line and lines"`
}

type writeInput struct {
	File
	Content string `json:"content"`
}

type editInput struct {
	File
	OldText string `json:"old_text" jsonschema:"exact text that occurs once in the file"`
	NewText string `json:"new_text"`
}

type writeOutput struct {
	Step int `json:"step"`
}

func (s *server) addFileTools() {
	addTool(s, "read_file", reads,
		"Read a text file as a command in the workspace would see it. Credentials appear as [masked …], "+
			"so change such a file with edit_file rather than writing it back.",
		s.readFile)
	addTool(s, "write_file", adds, "Create or replace a file in the workspace, with its directories.", s.writeFile)
	addTool(s, "edit_file", adds, "Replace one exact piece of text in a file of the workspace.", s.editFile)
}

// fileCommand runs a script with a path as $1.
func (s *server) fileCommand(
	ctx context.Context, c call, tool, script, path string, cmd workspace.Command,
) (int, error) {
	if path == "" {
		return 0, advice("give a path")
	}
	if path[0] != '/' {
		path = "./" + path
	}
	stderr := text.NewExcerpt(1000)
	cmd.Argv = []string{"/bin/sh", "-c", script, tool, path}
	cmd.Label = []string{tool, path}
	cmd.Dir = c.Project().Root()
	cmd.Sandbox = s.Sandbox
	cmd.Stderr = stderr
	cmd.MaxTime = 30 * time.Second
	result, err := c.Run(ctx, cmd)
	if err != nil {
		return 0, err
	}
	if result.ExitCode != 0 {
		message, _ := stderr.Take()
		return 0, advice(cmp.Or(strings.TrimSpace(message), result.Problem, result.Explain()) +
			"\nThe sandbox hides credentials, and only the project, home and /tmp are writable. " +
			"If you need more, ask the user to restart ws mcp with --show or --cow.")
	}
	return result.Step, nil
}

const needFile = `[ -f "$1" ] || { echo "$1: no such file" >&2; exit 1; }; `

func (s *server) load(ctx context.Context, c call, tool, path string) ([]byte, error) {
	var content bytes.Buffer
	script := needFile + `exec head -c ` + strconv.Itoa(overlay.MaxText+1) + ` "$1"`
	_, err := s.fileCommand(ctx, c, tool, script, path, workspace.Command{Stdout: &content, Quiet: true})
	if err == nil && content.Len() > overlay.MaxText {
		return nil, advice("the file is larger than " + text.Size(overlay.MaxText) + "; use run with head, grep or sed")
	}
	return content.Bytes(), err
}

func (s *server) readFile(ctx context.Context, c call, in readInput) (result readOutput, _ error) {
	content, err := s.load(ctx, c, "read_file", in.Path)
	if err != nil {
		return result, err
	}
	if !overlay.IsText(content) {
		return result, advice("the file is binary; use run with a program that understands it")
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
	return result, nil
}

func (s *server) write(ctx context.Context, c call, tool, path string, content []byte) (writeOutput, error) {
	const script = `mkdir -p "${1%/*}/" && exec cat > "$1"`
	step, err := s.fileCommand(ctx, c, tool, script, path, workspace.Command{Stdin: bytes.NewReader(content)})
	return writeOutput{step}, err
}

func (s *server) writeFile(ctx context.Context, c call, in writeInput) (writeOutput, error) {
	return s.write(ctx, c, "write_file", in.Path, []byte(in.Content))
}

func (s *server) editFile(ctx context.Context, c call, in editInput) (writeOutput, error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	content, err := s.load(ctx, c, "edit_file", in.Path)
	if err != nil {
		return writeOutput{}, err
	}
	if n := bytes.Count(content, []byte(in.OldText)); n != 1 || in.OldText == "" {
		return writeOutput{}, advice(fmt.Sprintf("old_text occurs %d times, and must occur once; "+
			"read the file and copy enough of it, whitespace included", n))
	}
	edited := bytes.Replace(content, []byte(in.OldText), []byte(in.NewText), 1)
	return s.write(ctx, c, "edit_file", in.Path, edited)
}
