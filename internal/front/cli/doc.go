// Package cli is the command line: flags in, and text or JSON out.
package cli
