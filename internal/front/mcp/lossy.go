package mcp

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/ws/ws/internal/base/secrets"
)

// What a model reads is not always the file. Credentials are masked, bytes that are not UTF-8 become U+FFFD, and the
// middle of a long text is left out. Written back, such a placeholder would destroy the content that it replaced.

const replacement = string(utf8.RuneError)

// gapNote matches the note that text.Excerpt puts in the place of the text that it leaves out.
var gapNote = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[… \d+ bytes left out …\]`) })

// checkNotLossy refuses new content for a whole file if the content seems to be made from a masked or cut reading.
func (s *server) checkNotLossy(ctx context.Context, c call, path, content string) error {
	s.mu.Lock()
	last, wasRead := s.readings[keyOf(c, path)]
	hasReplaced := s.hasReplaced
	s.mu.Unlock()
	wasLossy := wasRead && (last.shown < last.size || !last.isUTF8)
	hasPlaceholder := strings.Contains(content, secrets.MaskPrefix) || strings.Contains(content, replacement) ||
		gapNote().MatchString(content)
	if !wasLossy && !hasPlaceholder {
		return nil
	}
	data, err := s.load(ctx, c, "write_file", path, catIfFile)
	if err != nil {
		return err
	}
	old := string(data)
	switch {
	case len(old) == 0 && (hasReplaced && strings.Contains(content, replacement) || gapNote().MatchString(content)):
		return errCopy
	case wasLossy && !utf8.ValidString(old):
		return errNotUTF8
	case wasLossy && lacksUnread(old, content, last.shown):
		return errCut
	}
	return keepsWhatWasReplaced(old, content)
}

var (
	errNotUTF8 = advice("nothing was changed: the file is not UTF-8, and what you read had U+FFFD in the place of " +
		"some bytes; use edit_file on the text around those, or run with cp or iconv")
	errCopy = advice("nothing was changed: this seems to copy a reading that was cut, or was not UTF-8; " +
		"to copy or move a file, use run with cp or mv; if you mean this text, write it with run")
	errCut = advice("nothing was changed: part of the file was left out of what you read, " +
		"and this would destroy that; use edit_file")
)

// keepsWhatWasReplaced fails if the edited text has a placeholder where the old text had real content.
func keepsWhatWasReplaced(old, edited string) error {
	switch {
	case !utf8.ValidString(old) && strings.Count(edited, replacement) > strings.Count(old, replacement):
		return errNotUTF8
	case len(gapNote().FindAllString(edited, -1)) > len(gapNote().FindAllString(old, -1)):
		return errCut
	}
	return keepsCredentials(old, edited)
}

// lacksUnread guesses whether content was made from only the shown bytes of the file old. It does so if content is
// mostly the file's own lines, and is nearer in size to the shown bytes than to the whole file.
func lacksUnread(old, content string, shown int) bool {
	if shown >= len(old) || len(content) > (shown+len(old))/2 {
		return false
	}
	isOld := map[string]bool{}
	for line := range strings.Lines(old) {
		isOld[line] = true
	}
	shared := 0
	for line := range strings.Lines(content) {
		if isOld[line] {
			shared += len(line)
		}
	}
	return shared > len(content)/2
}

// keepsCredentials fails if the edited text has a credential's mask in the place of the credential.
func keepsCredentials(old, edited string) error {
	for _, match := range secrets.Find(old) {
		mask := match.Mask()
		isGone := strings.Count(edited, old[match.Start:match.End]) < strings.Count(old, old[match.Start:match.End])
		if isGone && strings.Count(edited, mask) > strings.Count(old, mask) {
			return advice("nothing was changed: " + mask + " stands for a real credential, which this would destroy; " +
				"use edit_file on the text around it")
		}
	}
	return nil
}
