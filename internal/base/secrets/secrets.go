// Package secrets recognises credentials by their published formats. It does not guess from the entropy of a string or
// the name next to it, because such guesses cause most of a scanner's false alarms.
package secrets

import (
	"slices"
	"strings"
)

// Allow is the marker that a user puts anywhere on a line to say that the line's credential is meant to be there.
const Allow = "ws:allow-secret"

// Match is a credential that was found in some text.
type Match struct {
	Kind       string // such as "GitHub token"
	Start, End int    // the byte offsets of the secret part
}

// Find returns the credentials in text, in order.
func Find(text string) (matches []Match) {
	isHinted := hints().formatsIn(text)
	for i, f := range formats() {
		if !isHinted[i] {
			continue
		}
		for _, at := range f.pattern().FindAllStringSubmatchIndex(text, -1) {
			start, end := at[2], at[3] // of the first group
			if f.kind == privateKey || !placeholder(text[start:end]) {
				matches = append(matches, Match{f.kind, start, end})
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return a.Start - b.Start })
	// An Azure storage key can be known both by its name and by its signature.
	return slices.Compact(matches)
}

// MaskPrefix is how every result of Match.Mask starts.
const MaskPrefix = "[masked "

// Mask returns the text to show in the credential's place, such as "[masked GitHub token]".
func (m Match) Mask() string { return MaskPrefix + m.Kind + "]" }

// Mask replaces each credential in text with a mask that names its kind.
func Mask(text string) string {
	var out strings.Builder
	done := 0
	for _, m := range Find(text) {
		if m.Start >= done {
			out.WriteString(text[done:m.Start] + m.Mask())
		}
		done = max(done, m.End)
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// SensitiveVariable reports whether an environment variable probably holds a credential.
func SensitiveVariable(name, value string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r == '_' || r == '-' || r == ':' })
	// These mean a credential only as part of a longer name: PWD alone is a directory.
	parts := []string{"KEY", "KEYS", "PASS", "PAT", "AUTH", "DSN", "COOKIE", "WEBHOOK", "PWD"}
	endings := []string{
		"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY",
	}
	for _, word := range words {
		if slices.Contains(parts, word) && len(words) > 1 {
			return true
		}
		for _, ending := range endings {
			if strings.HasSuffix(word, ending) {
				return true
			}
		}
	}
	return urlWithPassword().MatchString(value) || len(Find(value)) > 0
}

var urlWithPassword = lazy(`://[^/@\s]*:[^/@\s]+@`)
