// Package kube runs each job in a pod of its own, which shares no volume with the runner.
package kube

import (
	"baton/internal/base/notify"
	"baton/internal/base/once"
	"baton/internal/sandbox"
	"baton/internal/sandbox/inject"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"
)

// requestTimeout bounds a request that is no stream.
const requestTimeout = 20 * time.Second

// Config is how a runner's jobs become pods.
type Config struct {
	// Namespace defaults to that of the kubeconfig's context, or of the runner's own pod.
	Namespace string
	Templates Templates
	// Image is for a job that names none, and whose template has none.
	Image string
	// AgentImage, if set, has this version of Baton, which then need not be sent to each pod. Agent is as for Docker.
	AgentImage, Agent string
	// PendingTimeout is how long a pod may take to start.
	PendingTimeout time.Duration
	// Runner marks the pods, so that a later runner of that name can remove what this one leaves.
	Runner string
	// Env is added to each step's.
	Env []string
	// ToolsDir is this process's own, for what it sends to pods.
	ToolsDir string
}

// Cluster is safe for concurrent use.
type Cluster struct {
	Config
	access  *rest.Config
	client  *rest.RESTClient
	codec   runtime.ParameterCodec
	bundles once.Group[string, inject.Bundle]
}

// Connect finds the cluster as kubectl does. It sends nothing.
func Connect(config Config) (*Cluster, error) {
	if err := sandbox.RefuseWindows(); err != nil {
		return nil, err
	}
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // each failure also comes back as an error
	found := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	access, err := found.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no cluster to use; set KUBECONFIG, or run in a pod that has a service account")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	own, _, namespaceErr := found.Namespace()
	// The library's own scheme has every API group, which each start of Baton would pay for.
	scheme := runtime.NewScheme()
	if err := cmp.Or(namespaceErr, core.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	access.APIPath = "/api"
	access.GroupVersion = &core.SchemeGroupVersion
	access.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	access.UserAgent = "baton"
	access.QPS = 100
	access.Burst = 200
	access.WarningHandler = rest.NoWarnings{}
	c := &Cluster{Config: config, access: access, codec: runtime.NewParameterCodec(scheme)}
	c.Namespace = cmp.Or(c.Namespace, own)
	c.client, err = rest.RESTClientFor(access)
	return c, err
}

// Check fails if the namespace does not exist, which listing its pods does not show, or if no pod may be made in it.
func (c *Cluster) Check(ctx context.Context) error {
	err := do(ctx, c.request(http.MethodPost, "pods", "").Param("dryRun", meta.DryRunAll).Body(&core.Pod{}), nil)
	if apierrors.IsNotFound(err) || lacksRight(err) {
		return err
	}
	return nil // the empty pod is refused, too
}

func (c *Cluster) request(verb, resource, name string) *rest.Request {
	r := c.client.Verb(verb).Namespace(c.Namespace).Resource(resource)
	if name != "" {
		r = r.Name(name)
	}
	return r
}

func do(ctx context.Context, r *rest.Request, into runtime.Object) error {
	ctx, done := context.WithTimeout(ctx, requestTimeout)
	defer done()
	answer := r.Do(ctx)
	if into == nil {
		return answer.Error()
	}
	return answer.Into(into)
}

// isAway tells an API server that may answer later from one that has refused.
func isAway(err error) bool {
	refusal, refused := errors.AsType[*apierrors.StatusError](err)
	return err != nil && (!refused || refusal.ErrStatus.Code >= http.StatusInternalServerError || refusal.ErrStatus.Code == http.StatusTooManyRequests)
}

// patiently repeats a request, which must be safe to repeat, while the API server is away.
func patiently(ctx context.Context, try func() error) error {
	for {
		if err := try(); !isAway(err) || !notify.Sleep(ctx, time.Second/2) {
			return err
		}
	}
}

func (c *Cluster) create(ctx context.Context, resource string, object, into runtime.Object, name string) error {
	return patiently(ctx, func() error {
		// One that is given up half-way could be made after it has been deleted.
		err := do(context.WithoutCancel(ctx), c.request(http.MethodPost, resource, "").Body(object), into)
		if apierrors.IsAlreadyExists(err) && into != nil { // the name is random, so only the answer was lost
			return do(ctx, c.request(http.MethodGet, resource, name), into)
		} else if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

func (c *Cluster) delete(ctx context.Context, resource, name string) error {
	err := patiently(ctx, func() error {
		return do(ctx, c.request(http.MethodDelete, resource, name).Body(&meta.DeleteOptions{GracePeriodSeconds: new(int64(1))}), nil)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// exec runs a command in a container. Stdin may be nil.
func (c *Cluster) exec(ctx context.Context, pod, container string, argv []string, stdin io.Reader, stdout io.Writer) error {
	wanted := &core.PodExecOptions{Container: container, Command: argv, Stdin: stdin != nil, Stdout: true, Stderr: true}
	url := c.request(http.MethodGet, "pods", pod).SubResource("exec").VersionedParams(wanted, c.codec).URL()
	stream, err := remotecommand.NewWebSocketExecutor(c.access, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	var said lockedBuffer
	err = stream.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &said})
	if upgrade, failed := errors.AsType[*httpstream.UpgradeFailureError](err); failed && lacksRight(upgrade.Cause) {
		return refused(upgrade.Cause)
	} else if err != nil && said.String() != "" {
		err = fmt.Errorf("%w: %.300s", err, said.String())
	}
	return err
}

// lockedBuffer can be read while a stream that was given up still writes.
type lockedBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p[:min(len(p), 4096-len(b.text))]...)
	return len(p), nil
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(bytes.TrimSpace(b.text))
}

func (c *Cluster) logs(pod string, wanted *core.PodLogOptions) *rest.Request {
	return c.request(http.MethodGet, "pods", pod).SubResource("log").VersionedParams(wanted, c.codec)
}

// lastLines returns the end of what a container printed, if that can be had.
func (c *Cluster) lastLines(pod, container string) []string {
	ctx, done := context.WithTimeout(context.Background(), requestTimeout/4)
	defer done()
	text, err := c.logs(pod, &core.PodLogOptions{
		Container:  container,
		TailLines:  new(int64(12)),
		LimitBytes: new(int64(16 << 10)),
	}).DoRaw(ctx)
	if err != nil {
		return nil
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// bundle places a program once, for all pods.
func (c *Cluster) bundle(ctx context.Context, program, name string) (inject.Bundle, error) {
	return c.bundles.Do(ctx, program, func() (inject.Bundle, error) {
		if err := os.MkdirAll(c.ToolsDir, 0o755); err != nil {
			return inject.Bundle{}, err
		}
		return inject.Place(context.WithoutCancel(ctx), program, name, c.ToolsDir)
	})
}
