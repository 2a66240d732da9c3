package git

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
)

// StorageKey returns the key, in lower case, under which the caches and artifacts of the repository called name are kept.
// It is "host/owner/name", with the host of the remote or else of the URL server. For a name that only comes from the
// folder, it is that name and a digest of the folder's path.
func (r *Repository) StorageKey(server, name string) string {
	if r.Remote == "" && strings.EqualFold(name, r.Name) {
		digest := sha256.Sum256([]byte(r.Root))
		return fmt.Sprintf("%s@%x", strings.ToLower(name), digest[:6])
	}
	return strings.ToLower(hostOf(cmp.Or(r.Remote, server)) + "/" + name)
}

// Forge returns the web address of the host that a remote is on, or "" for a folder.
func Forge(remote string) string {
	clean, _ := parseRemote(remote)
	if clean == "" {
		return ""
	}
	if parsed, err := url.Parse(clean); err == nil && strings.HasPrefix(parsed.Scheme, "http") {
		return parsed.Scheme + "://" + parsed.Host
	}
	return "https://" + hostOf(clean)
}

// hostOf returns a remote's host. It leaves out the user and the port, which differ between the ways to reach one server.
func hostOf(remote string) string {
	if parsed, err := url.Parse(remote); err == nil && parsed.Host != "" {
		return parsed.Hostname()
	}
	host, _, _ := strings.Cut(remote, ":")
	return host[strings.LastIndex(host, "@")+1:]
}

// parseRemote returns a hosted remote's URL without credentials, and its "owner/name". Both are empty for a folder.
func parseRemote(remote string) (clean, name string) {
	host, path, _ := strings.Cut(remote, ":") // This reads the form git@host:owner/name.
	if strings.Contains(remote, "://") {
		parsed, err := url.Parse(remote)
		if err != nil {
			return "", ""
		}
		if parsed.Scheme != "ssh" {
			parsed.User = nil
		}
		remote = parsed.String()
		host = parsed.Host
		path = parsed.Path
	}
	segments := strings.Split(strings.TrimSuffix(strings.Trim(path, "/"), ".git"), "/")
	isFolder := len(host) < 2 || strings.Contains(host, "/") // One letter is a drive on Windows.
	if isFolder || len(segments) < 2 {
		return "", ""
	}
	return remote, safeName(segments[len(segments)-2]) + "/" + safeName(segments[len(segments)-1])
}

// safeName replaces the characters that GitHub does not allow in a name, since workflows use names unquoted.
func safeName(name string) string {
	allowsDots := name != "." && name != ".."
	return strings.Map(func(r rune) rune {
		isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		if isAlphanumeric || r == '_' || r == '.' && allowsDots {
			return r
		}
		return '-'
	}, name)
}

// ValidName reports whether name has the form "owner/name".
func ValidName(name string) bool {
	owner, repository, _ := strings.Cut(name, "/")
	return owner != "" && repository != "" && safeName(owner) == owner && safeName(repository) == repository
}
