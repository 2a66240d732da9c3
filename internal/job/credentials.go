package job

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
)

const maxGitConfigSize = 1 << 20

// credentialFiles keeps the files that let git in a checkout reach origin with a token.
// As with actions/checkout, they are outside the workspace. It is safe for concurrent use.
type credentialFiles struct {
	space     *workspace
	forge     *forgeTokens
	secrets   *redactor
	serverURL string

	// mu guards all, which is Progress.GitCredentials and only grows.
	mu  sync.Mutex
	all *[]GitCredentials

	// renewing guards written, which holds the token that each file has now. It is held while a token is made.
	renewing sync.Mutex
	written  map[string]string
}

// persist has the checkout in dir use a token. The token is written when the next process starts.
func (c *credentialFiles) persist(dir, token string) error {
	c.mu.Lock()
	file := filepath.Join(c.space.layout.Temp, fmt.Sprintf("git-credentials-%d.config", len(*c.all)))
	*c.all = append(*c.all, GitCredentials{File: file, Token: token})
	c.mu.Unlock()

	configPath := filepath.Join(dir, ".git", "config")
	config, err := c.space.readText(configPath, maxGitConfigSize)
	if err != nil {
		return fmt.Errorf("read the checkout's git configuration: %w", err)
	}
	include := "[include]\n\tpath = " + strconv.Quote(filepath.ToSlash(file)) + "\n"
	return c.space.writeFile(configPath, []byte(config+include))
}

// renew writes each file whose token has changed.
func (c *credentialFiles) renew(ctx context.Context) error {
	c.mu.Lock()
	all := *c.all
	c.mu.Unlock()

	c.renewing.Lock()
	defer c.renewing.Unlock()
	for _, credentials := range all {
		token := c.forge.fill(ctx, credentials.Token)
		if token == c.written[credentials.File] {
			continue
		}
		if c.written == nil {
			c.written = map[string]string{}
		}
		// A file that cannot be written fails this step only, and not each clean-up step after it.
		c.written[credentials.File] = token
		if err := c.write(credentials.File, token); err != nil {
			return err
		}
	}
	return nil
}

func (c *credentialFiles) write(file, token string) error {
	header := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + token))
	c.secrets.add(header)
	config := fmt.Sprintf("[http %q]\n\textraheader = AUTHORIZATION: basic %s\n", c.serverURL+"/", header)
	return c.space.writeFile(file, []byte(config))
}
