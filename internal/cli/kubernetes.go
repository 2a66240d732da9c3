package cli

import (
	"baton/internal/sandbox/kube"
	"errors"
	"time"

	"github.com/spf13/cobra"
)

const usualPendingTimeout = 6 * time.Hour

// clusterFlags are those of --executor kubernetes.
type clusterFlags struct {
	pods          kube.Config
	templatesFile string
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.pods.Namespace, "namespace", "",
		"Kubernetes `NAMESPACE` for jobs' pods (default: that of the kubeconfig, or of this pod)")
	flags.StringVar(&f.templatesFile, "pod-templates", "", "`FILE` that maps labels to pod templates")
	flags.StringVar(&f.pods.AgentImage, "agent-image", "",
		"`IMAGE` of this Baton, from which pods get the agent; without it, it is sent to each")
	flags.DurationVar(&f.pods.PendingTimeout, "pending-timeout", usualPendingTimeout, "how long a pod may take to start")
}

// config returns nil for any other executor than kubernetes.
func (f *clusterFlags) config(cmd *cobra.Command, executor string) (*kube.Config, error) {
	if executor != "kubernetes" {
		for _, name := range []string{"namespace", "pod-templates", "agent-image", "pending-timeout"} {
			if cmd.Flags().Changed(name) {
				return nil, errors.New("--" + name + " is for --executor kubernetes")
			}
		}
		return nil, nil
	}

	if f.pods.PendingTimeout <= 0 {
		return nil, errors.New("--pending-timeout must be above 0")
	}
	if f.templatesFile != "" {
		templates, err := kube.ReadTemplates(f.templatesFile)
		if err != nil {
			return nil, err
		}
		f.pods.Templates = templates
	}
	return &f.pods, nil
}
