package mcp

import (
	"context"
	"fmt"
	"strings"
)

// textEdit is one replacement. NewText is a pointer, so that leaving it out does not delete the old text.
type textEdit struct {
	OldText    string  `json:"old_text,omitempty" jsonschema:"exact text that occurs once in the file"`
	NewText    *string `json:"new_text,omitempty"`
	ReplaceAll bool    `json:"replace_all,omitempty" jsonschema:"replace old_text wherever it occurs"`
}

type editInput struct {
	fileInput
	textEdit
	Edits []textEdit `json:"edits,omitempty" jsonschema:"instead of old_text and new_text: several edits, made in order, all or none"`
}

func (s *server) editFile(ctx context.Context, c call, in editInput) (writeOutput, error) {
	edits := in.Edits
	if len(edits) == 0 {
		edits = []textEdit{in.textEdit}
	} else if in.textEdit != (textEdit{}) {
		return writeOutput{}, advice("give either edits, or old_text and new_text")
	}
	s.editing.Lock()
	defer s.editing.Unlock()
	old, err := s.load(ctx, c, "edit_file", in.Path, catFile)
	if err != nil {
		return writeOutput{}, err
	}
	edited := string(old)
	for i, edit := range edits {
		edited, err = edit.apply(edited)
		if err != nil && len(edits) > 1 {
			err = advice(fmt.Sprintf("nothing was changed, because of edit %d: %v", i+1, err))
		}
		if err != nil {
			return writeOutput{}, err
		}
	}
	if err := keepsWhatWasReplaced(string(old), edited); err != nil {
		return writeOutput{}, err
	}
	return s.write(ctx, c, "edit_file", in.Path, edited)
}

// apply returns content with the edit made. It adapts the edit's line ends to a file that uses CRLF.
func (e textEdit) apply(content string) (string, error) {
	if e.OldText == "" || e.NewText == nil {
		return "", advice("give old_text, which can't be empty, and new_text")
	}
	from := e.OldText
	to := *e.NewText
	onlyCRLF := strings.Contains(content, "\r\n") && content == withCRLF(content)
	switch {
	case !strings.Contains(content, from):
		from = withCRLF(from)
		to = withCRLF(to)
	case onlyCRLF && !strings.ContainsAny(from, "\r\n"):
		to = withCRLF(to)
	}
	count := strings.Count(content, from)
	if count == 0 || count > 1 && !e.ReplaceAll {
		return "", advice(fmt.Sprintf("old_text occurs %d times, and must occur once unless replace_all is set; "+
			"read the file and copy enough of it, whitespace included", count))
	}
	return strings.ReplaceAll(content, from, to), nil
}

func withCRLF(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\n", "\r\n")
}
