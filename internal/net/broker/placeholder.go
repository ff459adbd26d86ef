package broker

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"sync"
)

// Credential is a secret's value, with the binding that says where the value may go.
type Credential struct {
	Binding
	Value string
	// Renews means that the value is a refresh token, which goes in the body of a request for new tokens, and in no
	// header.
	Renews bool
}

// A placeholder looks like its value, since clients choose a header by a key's prefix, check its length, or read the
// claims of a JSON Web Token. It is the same in every run, since some clients ask the user about a new key.
//
//	sk-ant-oat01-wsplaceholder0a1b2c3dxxxxxxxxxxxxxxxx   a known prefix, the mark, and filling up to the length
//	eyJhb….eyJzd….wsplaceholder0a1b2c3dxxxxxxxxxxxxxxx   a token's claims, with the mark in place of the signature
//	ws-placeholder-0a1b2c3d4e5f0a1b2c3d4e5f                any other value, of which no part is safe to show

const (
	markPrefix  = "wsplaceholder"
	plainPrefix = "ws-placeholder-"
	leastFill   = 12 // no scanner takes a token that ends in so many of one letter for a real one
	claims      = `eyJ[\w-]+\.[\w-]+\.`
)

// publicPart matches the start of a value that is safe to show, because it grants no access by itself.
var publicPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + claims + `|sk-ant-[a-z]+\d\d-|sk-(?:proj-|svcacct-|admin-|or-v1-)?|gh[pousr]_|` +
		`github_pat_|glpat-|npm_|pypi-|hf_|xox[abprs]-|xai-|gsk_|AIza|ya29\.|[sr]k_(?:live|test)_)`)
})

func (c Credential) sum() string {
	sum := sha256.Sum256([]byte(c.Name))
	return hex.EncodeToString(sum[:12])
}

func (c Credential) mark() string { return markPrefix + c.sum()[:8] }

// Placeholder returns what a task finds in the place of the value.
func (c Credential) Placeholder() string {
	const leastHidden = 16
	public := publicPart().FindString(c.Value)
	if public == "" || len(c.Value) < len(public)+leastHidden {
		return plainPrefix + c.sum()
	}
	start := public + c.mark()
	return start + strings.Repeat("x", max(len(c.Value)-len(start), leastFill))
}

// IsPlaceholder reports whether a value has the form of a placeholder.
func IsPlaceholder(value string) bool {
	_, rest, isMarked := strings.Cut(value, markPrefix)
	return isMarked && strings.HasSuffix(rest, strings.Repeat("x", leastFill)) ||
		strings.HasPrefix(value, plainPrefix) && len(value) == len(Credential{}.Placeholder())
}

// reveal replaces the credential's placeholder in text with a spelling of the value. It also recognizes a placeholder
// that was made before the value was renewed.
func (c Credential) reveal(text, spelling string) string {
	if strings.Contains(text, c.mark()) {
		prefix := regexp.QuoteMeta(publicPart().FindString(c.Value))
		return regexp.MustCompile(`(?:`+claims+`|`+prefix+`)`+c.mark()+`x+`).ReplaceAllLiteralString(text, spelling)
	}
	return strings.ReplaceAll(text, plainPrefix+c.sum(), spelling)
}

// Conceal returns text with each credential's value replaced by its placeholder. A short value is replaced only if it
// is the whole text.
func Conceal(text string, credentials []Credential) string {
	for _, c := range credentials {
		if text == c.Value || len(c.Value) >= shortestInText {
			text = strings.ReplaceAll(text, c.Value, c.Placeholder())
		}
	}
	return text
}

// shortestInText is the length from which a value inside other text is unlikely to be there by chance.
const shortestInText = 8

// CanBeMasked reports whether the value is long enough to be told from the other words of a reply.
func (c Credential) CanBeMasked() bool { return len(c.Value) >= shortestInText }
