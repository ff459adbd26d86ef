package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A program renews a login by posting its refresh token (RFC 6749, 6). The reply has new tokens, and the old refresh
// token may be void from then on. So the broker stores the new tokens first, and gives the task placeholders for them.

const maxRenewalSize = 1 << 20

// Renewal holds the tokens in the reply to a renewal, keyed by their names in that reply, such as "access_token".
type Renewal map[string]string

// renewedTokens are the names that tokens have in a reply.
var renewedTokens = []string{"access_token", "refresh_token", "id_token"}

// revealRefreshToken puts a refresh token into the body of a request for new tokens, and returns that token.
// It returns nil for any other request.
func revealRefreshToken(r *http.Request, credentials []Credential) *Credential {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/token") {
		return nil
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, maxRenewalSize)) // the proxy then fails to read the rest too
	r.Body = readCloser{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	for _, c := range credentials {
		spelling := url.QueryEscape(c.Value)
		if json.Valid(start) {
			spelling = inJSON(c.Value)
		}
		body := c.reveal(string(start), spelling)
		if c.Renews && body != string(start) && len(start) < maxRenewalSize {
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
			r.Header.Set("Accept-Encoding", "identity")
			return &c
		}
	}
	return nil
}

// beginRenewal returns a context that outlasts the task. AwaitRenewal blocks until end is called.
func (b *Broker) beginRenewal(ctx context.Context) (_ context.Context, end func()) {
	b.renewing.Lock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	return ctx, func() {
		cancel()
		b.renewing.Unlock()
	}
}

// AwaitRenewal returns when no renewal is under way. Call it before ending a command's connections, or the user's new
// tokens may be lost.
func (b *Broker) AwaitRenewal() {
	_, end := b.beginRenewal(context.Background())
	end()
}

// keepRenewal stores the tokens in the reply to a renewal, and replaces them in the reply with placeholders.
func (b *Broker) keepRenewal(reply *http.Response, spent Credential) error {
	if reply.StatusCode/100 != 2 {
		return nil
	}
	defer reply.Body.Close()
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(io.LimitReader(reply.Body, maxRenewalSize)).Decode(&fields); err != nil {
		return fmt.Errorf("the reply to the renewal of %s is not JSON", spent.Name)
	}
	tokens := Renewal{}
	for _, name := range renewedTokens {
		var token string
		if json.Unmarshal(fields[name], &token) == nil && token != "" {
			tokens[name] = token
		}
	}
	placeholders, err := b.Renewed(spent, tokens)
	for name := range tokens {
		fields[name] = json.RawMessage(`"` + inJSON(placeholders[name]) + `"`)
	}
	body, failure := json.Marshal(fields)
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	reply.Header.Set("Content-Length", fmt.Sprint(len(body)))
	return cmp.Or(err, failure)
}
