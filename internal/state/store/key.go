package store

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

func (s *Store) keyFile() string { return s.State + "/signing-key" }

// key returns the user's signing key, making it on first use.
func (s *Store) key() (ed25519.PrivateKey, error) {
	seed, err := s.keySeed()
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// keySeed returns the bytes that the signing key is derived from. Deriving the key takes a millisecond more.
func (s *Store) keySeed() ([]byte, error) {
	path := s.keyFile()
	if !fsx.Probe(path).Exists() {
		if err := s.makeKey(); err != nil {
			return nil, err
		}
	}
	seed, err := fsx.ReadFile(fsx.Disk, path)
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, errors.Join(fmt.Errorf("%s is not a signing key", path), err)
	}
	return seed, nil
}

func (s *Store) makeKey() error {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	fresh := s.keyFile() + "." + overlay.NewID()
	defer os.Remove(fresh)
	if err := fsx.WriteFile(fsx.Disk, fresh, seed, true); err != nil {
		return err
	}
	err := os.Link(fresh, s.keyFile())
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsx.Sync(fsx.Disk, s.State)
}

// Seed returns secret bytes for a purpose. Every ws of this user gets the same bytes, and no task can work them out.
func (s *Store) Seed(purpose string) ([sha256.Size]byte, error) {
	key, err := s.keySeed()
	if err != nil {
		return [sha256.Size]byte{}, err
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(purpose))
	return [sha256.Size]byte(mac.Sum(nil)), nil
}

// publicKey returns nil if the user has no key yet.
func (s *Store) publicKey() (ed25519.PublicKey, error) {
	if !fsx.Probe(s.keyFile()).Exists() {
		return nil, nil
	}
	key, err := s.key()
	if err != nil {
		return nil, err
	}
	return key.Public().(ed25519.PublicKey), nil
}
