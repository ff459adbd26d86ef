package review

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// inspectContent applies the rules that have to read the file.
func (r *Review) inspectContent(c *Change, rules Rules, add addFinding) {
	contentBlocks := rules.blocksContent()
	if rules.OnlyBlocking && !contentBlocks {
		return
	}
	content, isText, err := searchable(r.texts.load(c.New))
	if c.New.Size > overlay.MaxText && slices.Contains(rules.Blocking, "secret") {
		err = inspectStream(c, add)
	}
	if errors.Is(err, overlay.ErrDamaged) && !c.Damaged && c.New.Ino == 0 {
		add(Damaged, 0, notAsWritten)
	} else if err != nil && contentBlocks && !c.Damaged {
		add(Unchecked, 0, "it changed while it was being searched, or can't be read: "+err.Error())
	}
	if isText && c.New.Mode.IsRegular() {
		lines := newLines{change: c, content: content}
		lines.findSecrets(add)
		lines.findHiddenText(add)
	} else if isText && c.New.Mode.IsLink() {
		(&newLines{change: c, content: content}).findSecrets(add) // git stores a link's target as content
	} else if err == nil && c.New.Mode.IsRegular() && c.New.Size <= overlay.MaxText {
		_ = inspectStream(c, add) // the file has just been read without an error
	}
}

// searchable is Version.Text that also decodes UTF-16 with a byte order mark, which git takes for binary.
func searchable(v overlay.Version) (content string, isText bool, _ error) {
	data, isText, err := v.Text()
	if !isText && (bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))) {
		data, err = unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
		isText = err == nil
	}
	if !isText {
		return "", false, err
	}
	return asString(data), true, nil
}

// newLines searches a change's whole new content, and reads the old content only after a hit, to tell whether the line
// is new.
type newLines struct {
	change  *Change
	content string
	old     map[string]bool // the lines of the old content; read when first needed
}

// at returns the line around an offset in the new content, and the line's number if the old content lacks the line.
func (n *newLines) at(offset int) (line string, number int, isNew bool) {
	if n.old == nil {
		content, _, _ := searchable(n.change.Before())
		n.old = map[string]bool{}
		for line := range strings.Lines(content) {
			n.old[strings.TrimRight(line, "\r\n")] = true
		}
	}
	start := strings.LastIndexByte(n.content[:offset], '\n') + 1
	line, _, _ = strings.Cut(n.content[start:], "\n")
	if n.old[strings.TrimRight(line, "\r")] {
		return line, 0, false
	}
	return line, 1 + strings.Count(n.content[:offset], "\n"), true
}

func (n *newLines) findSecrets(add addFinding) {
	content := n.content
	const most = 20 // for each file, to keep the time linear
	reported := 0
	for _, m := range secrets.Find(content) {
		line, number, isNew := n.at(m.Start)
		// A key's body can't carry a comment, so the two lines above it count too.
		above := strings.Split(content[max(m.Start-400, 0):m.Start], "\n")
		if m.Kind == "private key" {
			line += strings.Join(above[max(len(above)-3, 0):], "")
		}
		if isNew && !strings.Contains(line, secrets.Allow) {
			add("secret", number, secretMessage(m.Kind, content[m.Start:]))
			reported++
			if reported == most {
				break
			}
		}
	}
}

func (n *newLines) findHiddenText(add addFinding) {
	content := n.content
	for at := 0; at < len(content); at++ {
		if content[at] < 0xd8 { // no invisible character starts lower
			continue
		}
		if r, _ := utf8.DecodeRuneInString(content[at:]); text.Invisible(r) && !partOfWriting(content[:at], r) {
			if _, number, isNew := n.at(at); isNew {
				add("hidden-text", number, fmt.Sprintf("the invisible or direction-changing character U+%04X", r))
				return
			}
			toLineEnd := strings.IndexByte(content[at:], '\n')
			if toLineEnd < 0 {
				return
			}
			at += toLineEnd
		}
	}
}

// partOfWriting reports whether the invisible character r, which follows the text before, is innocent: a byte order
// mark at the start, or one of the joiners that emoji and several scripts need.
func partOfWriting(before string, r rune) bool {
	if before == "" {
		return r == 0xfeff
	}
	previous, _ := utf8.DecodeLastRuneInString(before)
	isJoinerOrMark := r >= 0x200c && r <= 0x200f
	return isJoinerOrMark && previous > 0x58f && !text.Invisible(previous)
}

// secretMessage words a finding of the rule "secret". It shows only the first characters of the credential.
func secretMessage(kind, secret string) string {
	return fmt.Sprintf("%s (%s…); if it is meant to be here, put %s on the line", kind, secret[:4], secrets.Allow)
}
